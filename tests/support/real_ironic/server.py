"""Installs Ironic from PyPI, and runs it on loopback."""

import configparser
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import psutil
from filelock import FileLock

from metalfleet.catalog.cache import cache_folder
from metalfleet.kube.client.polling import Pending, until
from metalfleet.sandbox import processes

VERSION = "35.0.1"
_LOOPBACK = "127.0.0.1"
_ENV = [
    "env",
    "no_proxy=*",
    # A CA bundle would override a node's `redfish_verify_ca`.
    "REQUESTS_CA_BUNDLE=",
    "CURL_CA_BUNDLE=",
    # Its process title would overwrite the environment, by which the sandbox knows what to stop.
    "SPT_NOENV=1",
    "PYTHONDONTWRITEBYTECODE=",
]
# Ironic hashes the BMC's password 600,000 times for the key of a cache, on each request to a BMC. Remembering the
# result changes no behaviour, and saves most of its CPU time.
_SITE = "import functools, hashlib\nhashlib.pbkdf2_hmac = functools.cache(hashlib.pbkdf2_hmac)\n"


class Client(httpx2.Client):
    """Asks for the API version that the operator does."""

    def __init__(self, port, folder):
        headers = {"X-OpenStack-Ironic-API-Version": "1.110", "Connection": "close"}
        super().__init__(
            base_url=f"http://{_LOOPBACK}:{port}/v1/", headers=headers, timeout=120, trust_env=False
        )
        self.folder = folder

    def glance(self, mac):
        """How the node with that port stands, or nothing. It only says when a call is worth making.

        This reads the database, since asking the API as often would keep Ironic from its work.
        """
        query = (
            "SELECT provision_state, provision_updated_at, power_state, maintenance, fault, reservation "
            "FROM nodes JOIN ports ON ports.node_id = nodes.id WHERE address = ?"
        )
        with closing(
            sqlite3.connect(f"file:{self.folder}/ironic.sqlite?mode=ro", uri=True, timeout=60)
        ) as database:
            database.row_factory = sqlite3.Row
            return dict(database.execute(query, [mac]).fetchone() or {})


def _programs():
    prefix, uv = cache_folder() / "test-tools" / f"ironic-{VERSION}", Path(sys.executable).with_name("uv")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "complete").exists():
            for command in (
                ["venv", "--clear", "--python", sys.executable, prefix],
                ["pip", "install", "--python", prefix, f"ironic=={VERSION}"],
            ):
                subprocess.run([uv, "--quiet", *command], cwd=prefix.parent, check=True)
            (prefix / "complete").touch()
    return prefix / "bin"


def _settings(folder, port):
    """As in Metal3's image of Ironic with `IRONIC_FAST_TRACK=false`, but with shorter intervals."""
    url, agent = f"http://{_LOOPBACK}:{port}", f"file://{folder}/agent"
    return {
        "DEFAULT": {
            "auth_strategy": "noauth",
            "rpc_transport": "none",
            "host": _LOOPBACK,
            "my_ip": _LOOPBACK,
            "enabled_hardware_types": "redfish",
            "enabled_boot_interfaces": "ipxe",
            "enabled_deploy_interfaces": "direct",
            "enabled_firmware_interfaces": "redfish",
            "enabled_inspect_interfaces": "agent",
            "enabled_network_interfaces": "noop",
            "enabled_storage_interfaces": "noop",
            "enabled_vendor_interfaces": "no-vendor",
            "minimum_memory_warning_only": True,
            "tempdir": folder,
            "state_path": folder,
        },
        "agent": {
            "require_tls": False,
            "deploy_logs_collect": "never",
            "command_wait_interval": 1,
            "post_deploy_get_power_state_retry_interval": 1,
        },
        "api": {"host_ip": _LOOPBACK, "port": port, "response_validation": "ignore"},
        "conductor": {
            "automated_clean": True,
            "deploy_kernel": agent,
            "deploy_ramdisk": agent,
            "file_url_allowed_paths": folder,
            "disable_deep_image_inspection": True,
            "node_history": False,
            "enable_mdns": False,
            "enable_health_monitoring": False,
            "sync_power_state_workers": 1,
            "heartbeat_timeout": 600,
            "sync_power_state_interval": 30,
        },
        "database": {
            "connection": f"sqlite:///{folder}/ironic.sqlite?timeout=60",
            "sqlite_synchronous": False,
            "sqlite_max_wait_for_retry": 60,
        },
        "deploy": {
            "erase_devices_metadata_priority": 10,
            "erase_devices_priority": 0,
            # Metal3 turns it on, which only saves reboots. With it, this Ironic takes any machine that is on within
            # five minutes of an inspection to be running the agent, and these machines live their lives faster.
            "fast_track": False,
            "http_root": folder / "http",
            "http_url": url,
            "iso_master_path": folder / "iso",
        },
        "dhcp": {"dhcp_provider": "none"},
        "inspector": {"power_off": True, "add_ports": "all", "keep_ports": "present"},
        "json_rpc": {"host_ip": _LOOPBACK},
        "nova": {"send_power_notifications": False},
        "oslo_concurrency": {"lock_path": folder},
        "pxe": {
            "enable_netboot_fallback": True,
            **{
                key: folder / key
                for key in ("images_path", "instance_master_path", "tftp_master_path", "tftp_root")
            },
        },
        "redfish": {
            "connection_attempts": 1,
            "firmware_update_status_interval": 3,
            "firmware_update_fail_interval": 3,
            "firmware_update_required_successes": 0,
        },
        "service_catalog": {"endpoint_override": url},
        "vnc": {"enabled": False},
    }


@contextmanager
def ironic(sandbox, **sections):
    """A client of a new Ironic. `sections` add settings."""
    port, programs = processes.free_port(), _programs()
    role = f"ironic-{port}/server"
    folder = sandbox.folder / f"ironic-{port}"
    (folder / "http").mkdir(parents=True)
    (folder / "agent").write_text("Neither a kernel nor a ramdisk: nothing boots it.")
    settings = configparser.ConfigParser(default_section="", interpolation=None)
    settings.read_dict(_settings(folder, port))
    settings.read_dict(sections)
    with (folder / "ironic.conf").open("w") as file:
        settings.write(file)
    config = ["--config-file", folder / "ironic.conf"]
    subprocess.run([*_ENV, programs / "ironic-dbsync", *config, "create_schema"], check=True)
    (folder / "sitecustomize.py").write_text(_SITE)
    process = processes.ensure(
        sandbox.folder, role, [*_ENV, f"PYTHONPATH={folder}", programs / "ironic", *config]
    )
    client = Client(port, folder)

    def ready():
        assert process.status() != psutil.STATUS_ZOMBIE, processes.log_of(sandbox.folder, role).read_text()
        try:
            if not client.get("drivers").json().get("drivers"):
                raise Pending("it has no conductor yet")
        except httpx2.TransportError as error:
            raise Pending(str(error)) from None

    try:
        until("Ironic", 300, ready)
        sockets = [
            each for part in (process, *process.children(recursive=True)) for each in part.net_connections()
        ]
        assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {_LOOPBACK}
        yield client
    finally:
        processes.stop(sandbox.folder, role)
