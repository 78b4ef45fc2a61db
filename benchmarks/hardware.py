"""Firmware, maintenance, reboots and `status --hosts` on a large fleet."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.contenders import NAMESPACE
from benchmarks.fleet import bare_cluster
from benchmarks.inventories import own_csv, servers
from benchmarks.live import sandboxed
from benchmarks.measuring import Timing
from benchmarks.sites import STACK_FILE, Settings, write_settings
from metalfleet.kube.client.api import Api
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import Object, Ref, dig
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.systems.metal3_firmware import FIRMWARE_KINDS
from metalfleet.sandbox.systems.metal3_hosts import HOST

_SETTINGS, _COMPONENTS, _, _SCHEMA = (served.kind for served in FIRMWARE_KINDS)
_BIOS = {f"Setting{number}": "Enabled" for number in range(200)}
_IMAGE = {"url": "https://images.example.com/os.qcow2", "checksum": "0" * 64}
_UPDATE = {"url": "https://firmware.example.com/bios.exe", "version": "1.0"}
_EDITED = {"firmware": {"settings": {"Setting0": "Disabled"}}}


def _group(rack: str, settings: Settings) -> Settings:
    return {"match": {"labels": {"rack": rack}}, "settings": settings}


def _fleet(*groups: Settings) -> Settings:
    """The 40 hosts of rack r0 are idle, and the rest run an image."""
    firmware = {"settings": {"Setting0": "Enabled"}, "updates": {"bios": _UPDATE}, "servicing": "reboot"}
    return {
        "mode": "existing",
        "hosts": "hosts.csv",
        "waitForHosts": False,
        "rollout": {"maxUnavailable": 40},
        "hostDefaults": {
            "image": _IMAGE,
            "rootDeviceHints": {"deviceName": "/dev/sda"},
            "firmware": firmware,
        },
        "hostGroups": [_group("r0", {"image": None}), *groups],
    }


def _play_the_operator(api: Api) -> None:
    """Once, it gives each object the status that it would end up with."""
    rule = {"attribute_type": "Enumeration", "allowable_values": ["Enabled", "Disabled"]}
    api.apply(_SCHEMA.new("schema", NAMESPACE, spec={"schema": dict.fromkeys(_BIOS, rule)}))

    def report(obj: Object) -> None:
        if obj["kind"] == HOST.kind.kind:
            image = dig(obj, "spec", "image")
            status: Object = {
                "errorCount": 0,
                "errorMessage": "",
                "operationalStatus": "OK",
                "poweredOn": True,
            }
            status["provisioning"] = {
                "ID": "",
                "state": "provisioned" if image else "available",
                "image": image,
            }
        else:
            valid = status_condition(obj, "Valid", True, "Success")
            status = {"conditions": [valid, status_condition(obj, "ChangeDetected", False, "Success")]}
            status["lastUpdated"] = valid["lastTransitionTime"]
            if obj["kind"] == _SETTINGS.kind:
                status |= {"settings": _BIOS, "schema": {"name": "schema", "namespace": NAMESPACE}}
            else:
                versions = {"component": "bios", "initialVersion": "1.0", "currentVersion": "1.0"}
                status |= {"components": [versions], "updates": obj["spec"]["updates"]}
        api.patch(Ref.of(obj), {"status": status}, status=True)

    concurrently(report, (obj for kind in (HOST.kind, _SETTINGS, _COMPONENTS) for obj in api.list(kind)))


def _seconds(folder: Path, size: int) -> Iterator[tuple[str, float]]:
    with sandboxed(folder) as (sandbox, shell):
        cluster = bare_cluster(sandbox)
        Simulator(cluster).serve(FIRMWARE_KINDS)
        (folder / "hosts.csv").write_text(own_csv(servers(size)))

        def timed(command: str, *groups: Settings) -> float:
            clusters = {"mgmt": {"kubeconfig": str(cluster.kubeconfig)}}
            write_settings(folder, {"clusters": clusters, "bareMetal": _fleet(*groups)})
            return shell.time(*command.split(), runs=1)

        up, preview = "pulumi up --yes --skip-preview", "pulumi preview"
        yield "`check`", timed(f"metalfleet check {STACK_FILE}")
        yield "first `up`", timed(up)
        _play_the_operator(cluster.api)
        kinds = ",".join(["secrets", HOST.plural, *(served.plural for served in FIRMWARE_KINDS)])
        yield (
            "`kubectl get`",
            timed(f"kubectl --kubeconfig={cluster.kubeconfig} get {kinds} -n {NAMESPACE} -o json"),
        )
        yield "`status --hosts`", timed("metalfleet status --hosts")
        yield "preview of no edit", timed(preview)
        everyone = {"match": {"names": ["*"]}}
        yield "preview of a BIOS setting for every host", timed(preview, everyone | {"settings": _EDITED})
        yield "preview of a reboot of every host", timed(preview, everyone | {"settings": {"reboot": 1}})
        edited = _group("r0", _EDITED)
        yield "`up` of a BIOS setting for an idle rack", timed(up, edited)
        yield "`up` of maintenance for a rack", timed(up, edited, _group("r1", {"maintenance": True}))
        written = [
            sum(each["spec"]["settings"]["Setting0"] == "Disabled" for each in cluster.api.list(_SETTINGS)),
            sum(
                "baremetalhost.metal3.io/detached" in each["metadata"]["annotations"]
                for each in cluster.api.list(HOST.kind)
            ),
        ]
        if written != [40, 40]:
            raise SystemExit(
                f"{written[0]} hosts got the setting and {written[1]} were detached, not 40 each"
            )


def timings(folder: Path, size: int) -> Iterator[Timing]:
    seconds = dict(_seconds(folder, size))
    peer = seconds.pop("`kubectl get`")
    return (Timing(name, each, "kubectl get", peer) for name, each in seconds.items())
