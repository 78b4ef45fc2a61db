import errno
import ssl
from pathlib import Path
from unittest import mock

import httpx2
import pytest

from metalfleet.base.errors import Failure
from metalfleet.cli.main import main
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import CONFIG_MAP
from metalfleet.sandbox.demo import bring_up
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.sandbox import Sandbox


def test_no_outgoing_connection_can_take_a_port_that_is_kept_for_a_server():
    lowest = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    assert max(free_port() for _ in range(50)) < lowest


def test_only_a_port_in_use_is_a_reason_to_try_another():
    errors = [OSError(errno.EADDRINUSE, "in use"), OSError(errno.EADDRNOTAVAIL, "no loopback")]
    with mock.patch("socket.create_server", side_effect=errors), pytest.raises(OSError, match="no loopback"):
        free_port()


def test_only_its_own_credentials_open_it_and_it_comes_back_after_a_reboot(sandbox, start_cluster, capsys):
    cluster = start_cluster(simulate=False)
    cluster.api.apply(CONFIG_MAP.new("kept", "default"))
    trust = ssl.create_default_context(cadata=cluster.ca)
    assert httpx2.get(f"{cluster.api.server}/api", verify=trust).status_code == 401
    etcd = (sandbox.folder / "etcd/ports").read_text().split()[0]
    with pytest.raises(httpx2.TransportError):
        httpx2.get(f"https://127.0.0.1:{etcd}/version", verify=False)
    assert sandbox.folder.stat().st_mode & 0o077 == 0
    assert len(kubeconfig.select(cluster.kubeconfig.read_text(), None)[1]["token"]) > 40

    cluster.stop()
    assert main(["sandbox", "status", "--folder", str(sandbox.folder)]) == 1
    assert f"{cluster.name}: stopped" in capsys.readouterr().out
    sandbox.start(cluster.name, simulate=False)
    assert cluster.api.get(CONFIG_MAP.ref("kept", "default"))


def test_down_never_deletes_a_folder_that_is_not_a_sandbox(tmp_path):
    (tmp_path / "precious").touch()
    with pytest.raises(Failure, match="not a sandbox's"):
        Sandbox(tmp_path).down()
    assert (tmp_path / "precious").exists()


def test_a_stack_that_names_a_real_cluster_is_never_run_unattended(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Pulumi.dev.yaml").write_text("config:\n  clusters: {mgmt: {kubeconfig: ~/.kube/config}}\n")
    with pytest.raises(Failure, match="cluster mgmt of stack dev is not in the sandbox"):
        bring_up(Sandbox(tmp_path / ".sandbox"), [], "dev")
    assert not (tmp_path / ".sandbox").exists()
