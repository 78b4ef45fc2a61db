"""What `clusterctl move` will take, worked out apart from it so that its result can be checked.

The rules are those of cmd/clusterctl/client/cluster/objectgraph.go in Cluster API.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from metalfleet.base.consequence import abbreviate
from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds
from metalfleet.components.common.metal3 import CLUSTERCTL, MOVE, MOVE_HIERARCHY
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import CONFIG_MAP, CRD, SECRET, Kind, Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_ROOTS = ("Cluster", "ClusterClass", "ClusterResourceSet")
_CLUSTER_SECRETS = ("kubeconfig", "ca", "etcd", "sa", "proxy")


def _owners(obj: Object) -> set[str]:
    return {each["uid"] for each in dig(obj, "metadata", "ownerReferences", default=[])}


def _visible(api: "Api") -> dict[Kind, Mapping[str, str]]:
    """The kinds that clusterctl looks at, with their CRDs' labels."""
    found: dict[Kind, Mapping[str, str]] = {SECRET: {}, CONFIG_MAP: {}}
    for crd in api.list(CRD, labels=CLUSTERCTL):
        version = next(each["name"] for each in crd["spec"]["versions"] if each["storage"])
        found[Kind(f"{crd['spec']['group']}/{version}", crd["spec"]["names"]["kind"])] = crd["metadata"][
            "labels"
        ]
    return found


def objects_to_move(api: "Api", cluster: Ref) -> list[Object]:
    """The objects that must arrive. Fails if any that belongs to the cluster would silently stay behind."""
    visible = _visible(api)
    listed = concurrently(lambda kind: api.list(kind, cluster.namespace), visible)
    by_uid = {obj["metadata"]["uid"]: obj for objects in listed for obj in objects}
    secrets = {SECRET.ref(f"{cluster.name}-{purpose}", cluster.namespace) for purpose in _CLUSTER_SECRETS}
    roots, single = set(), set()
    for uid, obj in by_uid.items():
        labels = {*visible[Ref.of(obj).type], *dig(obj, "metadata", "labels", default={})}
        if obj["kind"] in _ROOTS or MOVE_HIERARCHY in labels or (Ref.of(obj) in secrets and not _owners(obj)):
            roots.add(uid)
        elif MOVE in labels:
            single.add(uid)
    while more := {uid for uid, obj in by_uid.items() if _owners(obj) & roots} - roots:
        roots |= more
    taken = roots | single
    if stranded := sorted(str(Ref.of(by_uid[uid])) for uid in taken if _owners(by_uid[uid]) - taken):
        raise Failure(
            f"clusterctl would leave {abbreviate(stranded)} behind, because of an owner that does not move; "
            f"remove that owner reference, or label the owner {MOVE}"
        )
    moving = [by_uid[uid] for uid in taken if by_uid[uid]["metadata"].get("namespace")]
    clusters = [Ref.of(obj) for obj in moving if obj["kind"] == kinds.CLUSTER.kind]
    if others := [ref.name for ref in clusters if ref != cluster]:
        raise Failure(
            f"a move takes all of namespace {cluster.namespace}, which also holds {abbreviate(others)}; move them out"
        )
    if not clusters:
        raise Failure(f"clusterctl cannot see {cluster}; its CRD needs the label {CLUSTERCTL}")
    return sorted(moving, key=lambda obj: str(Ref.of(obj)))


def dependants_first(objects: Iterable[Object]) -> list[Object]:
    """The Cluster comes last, since its pause is what keeps the controllers off the rest."""
    left, ordered = list(objects), list[Object]()
    while left:
        owners = {uid for obj in left for uid in _owners(obj)}
        wave = [obj for obj in left if obj["metadata"]["uid"] not in owners] or left
        ordered += wave
        gone = {obj["metadata"]["uid"] for obj in wave}
        left = [obj for obj in left if obj["metadata"]["uid"] not in gone]
    return sorted(ordered, key=lambda obj: obj["kind"] == kinds.CLUSTER.kind)
