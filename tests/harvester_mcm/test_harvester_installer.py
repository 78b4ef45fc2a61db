"""The installer's files, and a Harvester's whole life through the Pulumi CLI, from before it is installed."""

import json
from itertools import takewhile

import hypothesis
import pytest
import yaml
from hypothesis import strategies as st
from pydantic import SecretStr
from pydantic.alias_generators import to_camel

from metalfleet.components.common.fields import leaves
from metalfleet.components.harvester_mcm.installer.args import InstallerArgs
from metalfleet.components.harvester_mcm.installer.files import files
from metalfleet.components.harvester_mcm.kinds import VM
from metalfleet.components.rancher import harvester as harvesters
from metalfleet.components.rancher import kinds
from metalfleet.kube.apply.lifecycle import rollout
from metalfleet.kube.objects import DEPLOYMENT, SECRET, secret_text
from support.harvester_mcm import CLIENT_SECRET, INSTALLER, LOGIN, deployment, guest, settings
from support.leaks import leaked
from support.rancher import complaints, eventually
from support.settings import on

URL = "https://rancher.example.com/v3/import/abc_c-m-1.yaml"
STATIC = {
    "subnet": "192.0.2.0/25",
    "gateway": "192.0.2.1",
    "dnsNameservers": ["192.0.2.53"],
    "nodes": [{**node, "ip": f"192.0.2.{11 + index}"} for index, node in enumerate(INSTALLER["nodes"])],
}


def documents(registration, **fields):
    return [
        yaml.safe_load(text)
        for text in files(InstallerArgs(**{**INSTALLER, **fields}), registration).values()
    ]


def test_the_first_node_creates_and_registers_and_the_others_join():
    given = {
        "http-proxy": {"httpProxy": SecretStr("http://u:p@proxy")},
        "upgrade-checker-enabled": False,
        "additional-ca": "OWN\n",
    }
    first, second = documents(
        {"url": URL, "ca": "RANCHER"}, **STATIC, systemSettings=given, addons=["rancher_logging"]
    )
    assert first["system_settings"] == {
        "http-proxy": '{"httpProxy": "http://u:p@proxy"}',
        "upgrade-checker-enabled": "false",
        "additional-ca": "OWN\nRANCHER",
        "cluster-registration-url": json.dumps({"url": URL, "insecureSkipTLSVerify": False}),
    }
    assert first["install"].items() >= {"mode": "create", "vip": "192.0.2.10", "vip_mode": "static"}.items()
    assert first["install"]["addons"] == {"rancher_logging": {"enabled": True}}
    assert "server_url" not in first
    assert (second["server_url"], second["install"]["mode"]) == ("https://192.0.2.10:443", "join")
    assert "system_settings" not in second
    interface = second["install"]["management_interface"]
    assert (
        interface.items()
        >= {"method": "static", "ip": "192.0.2.12", "subnet_mask": "255.255.255.128"}.items()
    )
    for each in (first, second):
        assert (each["scheme_version"], each["token"]) == (1, "s3cret-join-token")
        assert each["install"]["automatic"] is False, "the installer asks before it wipes a disk"


def test_a_release_before_the_json_form_gets_the_bare_url():
    first, _ = documents({"url": URL}, version="1.7.1")
    assert first["system_settings"] == {"cluster-registration-url": URL}
    assert "/v1.7.1/harvester-v1.7.1-" in first["install"]["iso_url"]


def test_once_it_is_installed_no_file_would_create_a_second_cluster():
    assert [each["install"]["mode"] for each in documents(None)] == ["join", "join"]


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"systemSettings": {"rancher-manager-support": True}}, "stops the installer in every release"),
        ({"systemSettings": {"ntp-server": "a"}}, "did you mean ntp-servers?"),
        (
            {"systemSettings": {"upgrade-config": "{}"}, "version": "v1.7.3"},
            "would stop the installer of v1.7.3",
        ),
        ({"systemSettings": {"containerd-registry": "mirror"}}, "must be a map"),
        ({"systemSettings": {"cluster-registration-url": URL}}, "is written for you"),
        ({"config": {"system_settings": {"anything": "x"}}}, "use `systemSettings`"),
        (
            {"nodes": [{**INSTALLER["nodes"][0], "config": {"systemSettings": {"a": "x"}}}]},
            "use `systemSettings`",
        ),
        ({"config": {"install": None}}, "config.install: must be a map"),
        ({"config": {"o": {"modules": ["kvm"]}}}, "config.o: would compete with `os`"),
        ({"config": {"install": {"configUrl": URL}}}, "could name other disks"),
        ({"isoUrl": "https://mirror.example.com/h.iso"}, "version: is required with `isoUrl`"),
        ({"sshAuthorizedKeys": []}, "give `password` or `sshAuthorizedKeys`"),
        ({"token": "two\nlines"}, "printable ASCII"),
        ({**STATIC, "dnsNameservers": []}, "dnsNameservers: is required"),
        ({**STATIC, "vip": "192.0.2.11"}, "is the VIP"),
        ({**STATIC, "vip": "192.0.2.200"}, "is outside 192.0.2.0/25"),
        ({"vip": "2001:db8::1"}, "only IPv4"),
        ({"nodes": INSTALLER["nodes"][:1] * 2}, "give each its own"),
    ],
)
def test_what_would_stop_the_installer_is_refused(fields, phrase):
    assert phrase in complaints(InstallerArgs, **{**INSTALLER, **fields})


def test_extra_keys_that_have_no_setting_reach_the_file():
    extra = {"tty": "ttyS0", "management_interface": {"bond_options": {"lacp_rate": "fast"}}}
    install = documents(None, config={"install": extra, "os": {"modules": ["kvm"]}})[0]["install"]
    assert (install["tty"], install["device"]) == ("ttyS0", "/dev/sda")
    assert install["management_interface"]["bond_options"].keys() == {"mode", "miimon", "lacp_rate"}


def written_keys():
    """The path of every key that the settings put in a file."""
    nodes = [{**node, "dataDisk": "/dev/sdb"} for node in STATIC["nodes"]]
    every = {"password": "x", "ntpServers": ["a"], "vlanId": 7, "mtu": 9000, "vipHwAddr": "52:54:00:00:00:01"}
    paths = {
        tuple(takewhile(lambda part: isinstance(part, str), path))
        for path, _ in (
            leaf
            for each in documents({"url": URL}, **STATIC | every | {"nodes": nodes})
            for leaf in leaves(each)
        )
    }
    return sorted(path for path in paths if path[-1] != "miimon")


SPELLINGS = st.sampled_from(
    [str, to_camel, str.upper, lambda key: key.replace("_", ""), lambda key: to_camel(key).removesuffix("s")]
)


@hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=200)
@hypothesis.given(st.sampled_from(written_keys()), st.sampled_from(["x", None, [], {}]), st.data())
def test_config_overrides_no_setting_in_any_spelling(path, config, data):
    for key in reversed(path):
        config = {data.draw(SPELLINGS)(key): config}
    node = {**INSTALLER["nodes"][0], "config": config}
    for fields in ({"config": config}, {"nodes": [node]}):
        assert "cannot be overridden here" in complaints(InstallerArgs, **{**INSTALLER, **fields})


@pytest.mark.long
def test_from_the_installers_file_to_a_guest_and_back(new_project, sandbox, config, harvester, rancher):
    def value(**fields):
        app = {"name": "app", "namespace": "apps", "manifest": [deployment()]}
        return settings(guest(**fields), installer=INSTALLER, workloads=[app], content={"login": LOGIN})

    project = new_project()
    project.up({**on(sandbox, mgmt=rancher), "harvesterMcm": {**value(), "installed": False}})
    first = yaml.safe_load(project.outputs()["harvester-mcm"]["installer"]["node1"])
    token = (
        json.loads(first["system_settings"]["cluster-registration-url"])["url"]
        .rpartition("/")[2]
        .partition("_")[0]
    )
    assert leaked([token], project.state()) == []

    # What the installer does with the file. Harvester retries until it has restarted with the CA.
    for name, text in first["system_settings"].items():
        harvester.api.patch(harvesters.SETTING.ref(name), {"value": text})
    eventually(lambda: harvesters.setting_state(harvester.api.get(harvesters.ADDITIONAL_CA)).done)
    eventually(lambda: rollout(harvester.api.get(harvesters.SERVER)).done)
    eventually(lambda: harvester.events("registration"))

    said = project.up(config(value()))
    assert set(harvester.events("registration")) == {"verified"}
    assert len(harvester.api.list(VM, "web")) == 1
    assert project.changes() == []
    secrets = [
        token,
        INSTALLER["token"].get_secret_value(),
        CLIENT_SECRET.get_secret_value(),
        secret_text(rancher.api.get(SECRET.ref("web-kubeconfig", kinds.FLEET_DEFAULT)), "token"),
        secret_text(harvester.api.get(SECRET.ref("web-node-driver-token", "web")), "token"),
    ]
    visible = said + project.state()
    assert [each for each in secrets if each in visible] == []

    assert "is protected" in project.destroy(fails=True)
    assert harvester.api.get(DEPLOYMENT.ref("app", "apps")), "a refused destroy removes nothing"
    assert rancher.api.get(kinds.AUTH_CONFIG.ref("genericoidc"))["enabled"]

    project.up(config(value(protect=False)))
    project.destroy()
    assert harvester.api.list(VM) == kinds.registered_clusters(rancher.api) == []
    assert harvesters.imported_into(harvester.api) is None
