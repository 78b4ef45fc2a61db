"""`--probe` against sushy-tools, OpenStack's Redfish emulator, on loopback."""

import json
import socket
import ssl
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import bcrypt
import pytest
import trustme
from sushy_tools.emulator.main import app
from werkzeug.serving import make_server

from metalfleet.base.errors import Failure

PASSWORD = "right-secret"
SYSTEMS = [
    {
        "uuid": f"00000000-0000-4000-8000-00000000000{number}",
        "name": f"fake{number}",
        "power_state": power,
        "nics": [{"mac": mac, "ip": "192.0.2.1"} for mac in macs],
    }
    for number, (power, macs) in enumerate(
        [("On", ["52:54:00:00:00:0A", "52:54:00:00:00:0B"]), ("Off", ["52:54:00:00:00:0c"]), ("Off", [])]
    )
]


@contextmanager
def serving(application, tls=None):
    requests = []

    def recorded(environ, respond):
        requests.append(environ["REQUEST_METHOD"])
        return application(environ, respond)

    server = make_server("127.0.0.1", 0, recorded, threaded=True, ssl_context=tls)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield SimpleNamespace(at=f"127.0.0.1:{server.port}", requests=requests)
    finally:
        server.shutdown()
        thread.join()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bmc")
    (folder / "users").write_text(f"root:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
    app.configure(
        extra_config={
            "SUSHY_EMULATOR_FAKE_DRIVER": True,
            "SUSHY_EMULATOR_FAKE_SYSTEMS": SYSTEMS,
            "SUSHY_EMULATOR_AUTH_FILE": str(folder / "users"),
            "SUSHY_EMULATOR_STATE_DIR": str(folder),
        }
    )
    ca, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    ca.cert_pem.write_to_path(folder / "ca.pem")
    return SimpleNamespace(tls=tls, trusted=("--ca-file", folder / "ca.pem"))


@pytest.fixture
def bmc(authority):
    with serving(app, authority.tls) as server:
        server.trusted = authority.trusted
        server.system = lambda number: f"redfish://{server.at}/redfish/v1/Systems/{SYSTEMS[number]['uuid']}"
        yield server


@pytest.fixture
def probe(command, tmp_path, monkeypatch):
    monkeypatch.delenv("METALFLEET_BMC_USERNAME", raising=False)
    monkeypatch.delenv("METALFLEET_BMC_PASSWORD", raising=False)

    def run(hosts, *words):
        (tmp_path / "h.json").write_text(
            json.dumps([{"name": f"n{n}", **host} for n, host in enumerate(hosts)])
        )
        code, output, notes = command(tmp_path / "h.json", "--probe", "--json", *words)
        assert "secret" not in output + notes
        return code, [SimpleNamespace(**host["probe"]) for host in json.loads(output)]

    return run


def host(address, last="0b", **bmc):
    login = {"username": "root", "password": PASSWORD}
    return {"bootMACAddress": f"52:54:00:00:00:{last}", "bmc": {"address": address, **login, **bmc}}


def test_good_hosts_show_their_power_and_are_only_read(bmc, probe):
    code, results = probe([host(bmc.system(0)), host(bmc.system(1), "0c")], *bmc.trusted)
    assert (code, [(each.verdict, each.power) for each in results]) == (0, [("ok", "On"), ("ok", "Off")])
    assert set(bmc.requests) == {"GET"}


def test_a_wrong_password_reaches_a_bmc_once(bmc, probe):
    hosts = [host(bmc.system(number), f"0{number}", password="wrong-secret") for number in range(3)]
    code, results = probe(hosts, *bmc.trusted)
    assert (code, [each.verdict for each in results]) == (1, ["refused"] * 3)
    assert len(bmc.requests) == 1


def test_an_untrusted_certificate_gets_no_login(bmc, probe):
    code, (result,) = probe([host(bmc.system(0))])
    assert (code, result.verdict, bmc.requests) == (1, "untrusted", [])
    assert "--ca-file" in result.detail
    assert probe([host(bmc.system(0), disableCertificateVerification=True)])[0] == 0


def test_a_mac_that_the_machine_lacks_is_shown_beside_those_it_has(bmc, probe):
    code, (result,) = probe([host(bmc.system(0), "ff")], *bmc.trusted)
    assert (code, result.verdict, result.power) == (1, "wrong-mac", "On")
    assert result.detail == "has no 52:54:00:00:00:ff; the BMC lists 52:54:00:00:00:0a, 52:54:00:00:00:0b"


def test_a_bmc_that_lists_no_mac_is_not_called_wrong(bmc, probe):
    code, (result,) = probe([host(bmc.system(2))], *bmc.trusted)
    assert (code, result.verdict) == (0, "unconfirmed")


def test_bmcs_that_do_not_answer_hide_no_other(bmc, probe):
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = [f"127.0.0.1:{each.getsockname()[1]}" for each in (silent, closed)]
        hosts = [host(f"redfish://{dead[0]}", "01"), host(f"redfish://{dead[1]}", "02"), host(bmc.system(0))]
        code, results = probe(hosts, *bmc.trusted, "--timeout", "2")
    assert (code, [each.verdict for each in results]) == (1, ["no-answer", "no-answer", "ok"])
    assert "within 2 s" in results[0].detail


def test_bmcs_are_asked_at_the_same_time(probe):
    both_asked = threading.Barrier(2, timeout=10)

    def application(environ, respond):
        both_asked.wait()
        respond("401 Unauthorized", [])
        return []

    with serving(application) as first, serving(application) as second:
        _, results = probe([host(f"redfish+http://{first.at}", "01"), host(f"redfish+http://{second.at}")])
    assert [each.verdict for each in results] == ["refused", "refused"]


@pytest.mark.parametrize("path", ["", "/redfish/v1/Systems/1", "/redfish/v1"])
def test_a_wrong_system_path_gets_the_right_ones(path, bmc, probe):
    code, (result,) = probe([host(f"redfish://{bmc.at}{path}")], *bmc.trusted)
    assert (code, result.verdict) == (1, "error")
    assert SYSTEMS[0]["uuid"] in result.detail


def test_a_login_can_come_from_the_environment(bmc, probe, monkeypatch):
    hosts = [host(bmc.system(0), password=None)]
    code, (result,) = probe(hosts, *bmc.trusted)
    assert (code, result.verdict) == (1, "no-login")
    monkeypatch.setenv("METALFLEET_BMC_PASSWORD", PASSWORD)
    assert probe(hosts, *bmc.trusted)[1][0].verdict == "ok"


def test_a_redirect_takes_the_login_nowhere_else(probe):
    def application(environ, respond):
        respond("302 Found", [("Location", f"http://{other.at}/")])
        return []

    with serving(application) as first, serving(application) as other:
        _, (result,) = probe([host(f"redfish+http://{first.at}")])
    assert (result.verdict, other.requests) == ("error", [])


def test_plain_http_behind_an_https_address_is_named(probe):
    with serving(app) as server:
        _, (result,) = probe([host(f"redfish://{server.at}")])
    assert "add +http" in result.detail


def test_ipmi_is_skipped_and_the_table_counts_it(bmc, command, tmp_path):
    (tmp_path / "h.csv").write_text(f"name,bmc\nn1,ipmi://{bmc.at}\n")
    code, table, _ = command(tmp_path / "h.csv", "--probe")
    assert (code, table.splitlines()[-1], bmc.requests) == (0, "1 host, read as csv: 1 skipped", [])


def test_a_ca_file_that_is_none_is_refused(bmc, probe):
    with pytest.raises(Failure, match="cannot read certificates"):
        probe([host(bmc.system(0))], "--ca-file", __file__)
