"""A host as a BareMetalHost and its Secrets."""

from pydantic import SecretStr

from metalfleet.base.computed import ComputedSecret
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.firmware.objects import firmware_objects
from metalfleet.components.bare_metal.hosts.marks import (
    DETACHED,
    DETACHED_BY_US,
    FOR_MAINTENANCE,
    FORCE,
    INSPECTION,
    NODE_OF,
    ON_REMOVE,
    POWER,
    REBOOTS,
    RUNNING,
    SERVICING,
    UNCLAIMABLE,
)
from metalfleet.components.common.metal3 import HOST, MAINTENANCE, MOVE
from metalfleet.kube.apply.packed import Described
from metalfleet.kube.objects import SECRET, Object, merge, without_none

_AS_GIVEN = (
    "boot_mac_address",
    "boot_mode",
    "architecture",
    "description",
    "root_device_hints",
    "raid",
    "image",
)


def host_objects(host: Host, namespace: str, *, movable: bool) -> list[Object]:
    """The host comes last. Each has its own Secrets, since deleting a host lifts their finalizer."""
    labels = {MOVE: ""} if movable else {}
    secrets: list[Object] = []

    def secret(purpose: str, data: Object) -> str:
        secrets.append(SECRET.new(f"{host.name}-{purpose}", namespace, labels=labels, stringData=data))
        return f"{host.name}-{purpose}"

    login = host.bmc.credentials_name or secret(
        "bmc", {"username": host.bmc.username, "password": host.bmc.password}
    )
    spec: Object = host.to_dict(*_AS_GIVEN) | {
        "bmc": {"address": host.bmc.address, "credentialsName": login},
        "online": host.online is not False,
        "automatedCleaningMode": "metadata" if host.cleaning else "disabled",
    }
    if host.bmc.disable_certificate_verification:
        spec["bmc"]["disableCertificateVerification"] = True
    # The operator services a machine only once it has powered it off.
    if host.disable_power_off or (host.state == "running" and not host.is_serviced):
        spec["disablePowerOff"] = True
    if host.state == "running":
        spec |= {"externallyProvisioned": True, "inspectionMode": "disabled"}
    if network := host.network_data:
        given = network.nmstate or SecretStr(str(host.network_data_json()))
        held = (
            given
            if isinstance(given, ComputedSecret)
            else Described(given.get_secret_value(), network.shown())
        )
        content: Object = {network.nmstate_key or "networkData": held}
        # This one field serves both the agent and the installed system.
        spec["preprovisioningNetworkDataName"] = secret("network-data", content)
    if host.user_data:
        spec["userData"] = {"name": secret("user-data", {"userData": host.user_data}), "namespace": namespace}
    online = True if host.state == "running" and host.attach else host.online
    marks = {
        POWER: None if online is None else "on" if online else "off",
        INSPECTION: str(host.inspection) if host.inspection else None,
        NODE_OF: host.node_of and f"{host.node_of}/{host.kubernetes_node or host.name}",
        ON_REMOVE: host.on_remove if host.on_remove != "detach" else None,
        REBOOTS: str(host.reboot) if host.reboot else None,
        SERVICING: host.firmware.servicing if host.firmware else None,
    }
    if host.state == "running" and not host.attach:
        # Without `force`, the operator checks the BMC's login, and lets go before it first looks at the power.
        marks |= {DETACHED: "", DETACHED_BY_US: RUNNING}
    if host.maintenance:
        # Without `force` a new host would be inspected first. Cluster API does not look at `detached`.
        marks |= {DETACHED: FORCE, DETACHED_BY_US: marks.get(DETACHED_BY_US, FOR_MAINTENANCE)}
        marks |= {MAINTENANCE: "true"} | dict.fromkeys(UNCLAIMABLE, MAINTENANCE)
    firmware = host.firmware and firmware_objects(
        host.firmware, host.name, namespace, in_maintenance=host.maintenance
    )
    return [
        *secrets,
        *(firmware or ()),
        HOST.new(
            host.name,
            namespace,
            labels=host.labels | labels,
            annotations=without_none(marks),
            spec=merge(spec, host.spec),
        ),
    ]


def consents(host: Host) -> dict[str, str]:
    """What the host's settings allow on purpose, for `changes` to compare with the cluster."""
    return without_none(
        {
            "replacesMAC": host.replaces_mac,
            "renamedFrom": host.renamed_from,
            "reimage": host.reimage,
            "attach": "true" if host.attach else None,
            "allowQuorumLoss": "true" if host.allow_quorum_loss else None,
        }
    )
