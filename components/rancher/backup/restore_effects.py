"""What restoring a backup does to the Rancher that runs."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.common.metal3 import HOST
from metalfleet.components.rancher.backup import history, scope
from metalfleet.components.rancher.backup_args import BackupFile
from metalfleet.components.rancher.kinds import MANAGEMENT_CLUSTER, PROVISIONING_CLUSTER, SERVER
from metalfleet.kube.objects import CRD, NAMESPACE, Kind, Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_ALWAYS_NAMED = (NAMESPACE.kind, CRD.kind, "User", "Project", "GitRepo")
_HARDWARE = (HOST, *(Kind(f"{scope.CLUSTER_API}/v1beta2", each) for each in ("Cluster", "Machine")))
_MOST_NAMED = 10
_PRUNED = "was made since the backup, so the restore deletes it"


def resource_set(api: "Api", file: BackupFile) -> Object | None:
    """The one that the backup was most likely made with."""
    full = api.get(scope.UPSTREAMS)
    return scope.our_resource_set(api) if full and file.rancher else full


def effects(api: "Api | None", file: BackupFile, *, prune: bool) -> Iterator[Consequence]:
    taken = f"{file.taken:%Y-%m-%d %H:%M} UTC"
    if api and not api.get(SERVER):
        effect = (
            f"starts from its backup of {taken}, and nothing is pruned. Stop the old Rancher first, and point "
            "the hostname here: its clusters then connect as they are"
        )
        yield Consequence(Level.IRREVERSIBLE, effect, "Rancher")
        return
    if api and not history.has_run_on(api, file.cluster):
        reason = "was taken on another cluster, and would overwrite this Rancher; restore it where none is installed"
        yield refusal("backup.restore.file", reason)
        return
    effect = (
        f"stops, and goes back to its backup of {taken}: later edits are lost, and what was deleted since comes "
        "back, users and tokens included. What this stack declares is then written again"
    )
    yield Consequence(Level.DESTRUCTIVE, effect, "Rancher")
    if prune:
        effect = "deletes Rancher's users, tokens, projects, roles, repositories, Secrets and namespaces made since"
        yield Consequence(Level.DESTRUCTIVE, effect, "the restore")
    if file.rancher is None:
        effect = "does not say which Rancher it is from; `version` must be that very one"
        yield Consequence(Level.NOTICE, effect, "backup.restore.file")
    if api:
        objects = scope.covered(api, resource_set(api, file))
        yield from _machines(api, objects)
        yield from _pruned(api, objects, file.taken) if prune else ()


def _machines(api: "Api", objects: Mapping[Ref, Object]) -> Iterator[Consequence]:
    for ref in objects:
        if ref.kind != "Cluster" or not ref.api_version.startswith(f"{scope.CLUSTER_API}/"):
            continue
        if dig(api.get(ref), "spec", "infrastructureRef", "kind") == "RKECluster":
            effect = (
                "gets its pools and version of that time back, so Rancher may rebuild or delete its machines"
            )
            yield Consequence(Level.DESTRUCTIVE, effect, f"cluster {ref.name}")
        else:
            reason = (
                "is a Cluster API cluster whose Machines this backup would put back, which rebuilds them; "
                "restore onto a new cluster"
            )
            yield refusal(str(ref), reason)


def _holders(api: "Api") -> Iterator[Ref]:
    """The namespaces and CRDs whose deletion takes hosts or Machines along, although no backup holds those."""
    for kind in _HARDWARE:
        found = api.list(kind, metadata_only=True)
        yield from (NAMESPACE.ref(each["metadata"]["namespace"]) for each in found)
        if found:
            yield CRD.ref(f"{kind.kind.lower()}s.{kind.api_version.partition('/')[0]}")


def _pruned(api: "Api", objects: Mapping[Ref, Object], taken: datetime) -> Iterator[Consequence]:
    newer: dict[str, list[Ref]] = {}
    for ref, obj in objects.items():
        if datetime.fromisoformat(obj["metadata"]["creationTimestamp"]) > taken:
            newer.setdefault(ref.kind, []).append(ref)
    for ref in newer.pop("Cluster", ()):
        if ref.type in (MANAGEMENT_CLUSTER, PROVISIONING_CLUSTER):
            reason = (
                "was made since the backup, so pruning would abandon its agent and its machines; name a later "
                "backup, or set `prune: false`"
            )
            yield refusal(str(ref), reason)
    for ref in newer.pop("Machine", ()):
        # The operator takes the finalizers off what it prunes, so nothing would drain the node or delete its VM.
        reason = (
            "was made since the backup, so pruning would abandon a running node, and its etcd with it; name a "
            "later backup, or set `prune: false`"
        )
        yield refusal(str(ref), reason)
    holders = {*_holders(api)}
    for ref in (*newer.get(NAMESPACE.kind, ()), *newer.get(CRD.kind, ())):
        if ref in holders:
            reason = (
                "was made since the backup, so pruning would delete the hosts or Cluster API machines that it "
                "holds; name a later backup, or set `prune: false`"
            )
            yield refusal(str(ref), reason)
    for kind, refs in newer.items():
        effect = f"{_PRUNED}, with all that is in it" if kind in (NAMESPACE.kind, CRD.kind) else _PRUNED
        if kind in _ALWAYS_NAMED or (len(refs) <= _MOST_NAMED and kind != "Token"):
            yield from (Consequence(Level.DESTRUCTIVE, effect, str(ref)) for ref in refs)
        else:
            # With no count: tokens come and go, and the review must still match at the `up`.
            yield Consequence(Level.DESTRUCTIVE, effect, f"each newer {kind}")
