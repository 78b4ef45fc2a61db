"""The system agent that Rancher, from 2.15, installs as root on every node of an imported RKE2 or K3s cluster.

A Harvester's nodes have one already, for their embedded Rancher, and installing another takes it over for
good: https://github.com/harvester/harvester/issues/11741. Turning it off afterwards is no way back, since
Rancher then uninstalls the agent. See Rancher's pkg/controllers/management/systemagent/controller.go.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import numbers
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.kinds import MANAGEMENT_CLUSTER
from metalfleet.kube.objects import Kind, Object, Ref, annotation, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

FEATURE = "imported-day-2-ops"
DEFAULT = "imported-cluster-day2-ops-enabled"
"""Rancher's setting, for the clusters that do not say."""

_SINCE = (2, 15)
_ENABLED = "rancher.io/operations-enabled"
"""Annotation on the management Cluster. Rancher copies it from the provisioning one only at creation."""
_UNINSTALL = "metalfleet.io/uninstall-system-agent"
"""Annotation on the provisioning Cluster: an agent that the nodes have may be removed."""
PATHS = [f"metadata.annotations.{key}" for key in (_ENABLED, _UNINSTALL)]
"""Of the provisioning Cluster: those that `effects` judges."""
_APPLIED = "management.cattle.io/applied-system-agent-upgrader-hash"
_BEACON = Kind("plan.cattle.io/v1alpha1", "Beacon")

_INSTALLS = "gets Rancher's system agent, which runs as root on every node, from Rancher 2.15"
_UNINSTALLS = "Rancher uninstalls its system agent from every node, and deletes the cluster's etcd operations"
_TAKEN_OVER = (
    "Rancher has taken over the system agent of its nodes, so new nodes may never be promoted. It is left so, "
    "as turning that off would uninstall the agent; see https://github.com/harvester/harvester/issues/11741"
)


def annotations(wanted: bool | None) -> dict[str, str]:
    """For the provisioning Cluster. None installs no agent, and leaves one that is there."""
    return {_ENABLED: str(bool(wanted)).lower(), **({_UNINSTALL: "true"} if wanted is False else {})}


def _is_harvester(cluster: Object) -> bool:
    return "harvester" in (label(cluster, kinds.PROVIDER), dig(cluster, "status", "provider"))


def _is_installed(api: "Api", record: Object) -> bool:
    """Rancher makes the Beacon before it touches a node, and writes the annotation after the last."""
    id_ = record["metadata"]["name"]
    begun = annotation(record, _APPLIED) or api.get(_BEACON.ref(id_, id_))
    return bool(begun) and annotation(record, _ENABLED) != "false"


def _stays(api: "Api", declared: Object, record: Object) -> bool:
    unasked = annotation(declared, _ENABLED) == "false" and not annotation(declared, _UNINSTALL)
    return unasked and _is_installed(api, record)


def write(api: "Api", declared: Object, id_: str) -> None:
    """Give the management Cluster of an import that exists what a new one gets at creation."""
    record, wanted = api.get(MANAGEMENT_CLUSTER.ref(id_)), annotation(declared, _ENABLED)
    if record and annotation(record, _ENABLED) != wanted and not _stays(api, declared, record):
        api.patch(Ref.of(record), {"metadata": {"annotations": {_ENABLED: wanted}}})


def effects(
    api: "Api | None", subject: str, old: Object | None, new: Object, id_: str
) -> Iterator[Consequence]:
    """What `write` does, given the provisioning Cluster as last applied and as declared."""
    record, wanted = api.get(MANAGEMENT_CLUSTER.ref(id_)) if api else None, annotation(new, _ENABLED)
    if wanted == "true":
        if annotation(record if api else old, _ENABLED) != wanted:
            yield Consequence(Level.NOTICE, _INSTALLS, subject)
    elif api is None:
        if old and annotation(new, _UNINSTALL) and not annotation(old, _UNINSTALL):
            yield Consequence(Level.DISRUPTIVE, _UNINSTALLS, subject)
    elif record and _stays(api, new, record):
        keeps = "keeps Rancher's system agent on its nodes; `systemAgent: false` uninstalls it"
        yield Consequence(Level.NOTICE, _TAKEN_OVER if _is_harvester(new) else keeps, subject)
    elif record and _is_installed(api, record):
        yield Consequence(Level.DISRUPTIVE, _UNINSTALLS, subject)
    elif record and annotation(record, _ENABLED) != wanted:
        effect = "is marked in Rancher, so that Rancher 2.15 and later install no system agent on its nodes"
        yield Consequence(Level.NOTICE, effect, subject)


def left_behind(api: "Api", subject: str, record: Object) -> Iterator[Consequence]:
    """Rancher does nothing about the agent when an import is removed."""
    if _is_installed(api, record):
        effect = "its nodes keep Rancher's system agent, which goes on dialling this Rancher"
        yield Consequence(Level.NOTICE, effect, subject)


def _imports(api: "Api") -> dict[str, Object]:
    """Every cluster that can get the agent, whoever imported it."""
    return {
        f"cluster {dig(record, 'spec', 'displayName', default=record['metadata']['name'])}": record
        for record in api.list(MANAGEMENT_CLUSTER)
        if record["metadata"]["name"] != kinds.LOCAL
        and annotation(record, "provisioning.cattle.io/administrated") != "true"
        and (_is_harvester(record) or dig(record, "status", "driver") in ("rke2", "k3s"))
    }


def upgrade_effects(api: "Api", ran: str, wanted: str) -> Iterator[Consequence]:
    """Rancher acts as soon as it starts, so an import must be marked before the upgrade."""
    if not (any(numbers(ran)) and numbers(ran) < _SINCE <= numbers(wanted)):
        return
    for subject, record in _imports(api).items():
        if annotation(record, _ENABLED) == "false":
            continue
        if _is_harvester(record):
            yield refusal(
                subject,
                f"is a Harvester, and Rancher {wanted} would take over the system agent of its nodes. If this "
                f"stack imports it, run `up` once with version {ran}; else run `kubectl annotate --overwrite "
                f"clusters.management.cattle.io {record['metadata']['name']} {_ENABLED}=false` on Rancher's cluster",
            )
        else:
            yield Consequence(Level.NOTICE, _INSTALLS, subject)


def switch_off_effects(api: "Api", switch: str) -> Iterator[Consequence]:
    """What turning `FEATURE` or `DEFAULT` off does to the agents that are installed."""
    for subject, record in _imports(api).items():
        if not _is_installed(api, record) or (switch == DEFAULT and annotation(record, _ENABLED) == "true"):
            continue
        if _is_harvester(record):
            yield refusal(
                subject, f"is a Harvester, whose nodes would lose their system agent; leave {switch} on"
            )
        else:
            yield Consequence(Level.DISRUPTIVE, _UNINSTALLS, subject)
