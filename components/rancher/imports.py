"""Imports a Kubernetes cluster or a Harvester into a Rancher."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pulumi

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.components.rancher import harvester as harvesters
from metalfleet.components.rancher import kinds, system_agent
from metalfleet.components.rancher.fleet_targets import relabelling
from metalfleet.components.rancher.handle import Managed, RunningRancher
from metalfleet.components.rancher.joining import is_offline
from metalfleet.components.rancher.kinds import MANAGEMENT_CLUSTER, PROVISIONING_CLUSTER
from metalfleet.components.rancher.registration import (
    DeregisterHook,
    RegisterHook,
    Registration,
    registered_as,
)
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle
from metalfleet.kube.apply.ownership import is_adopted
from metalfleet.kube.edits import ASSESSED, DELETED
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import SECRET, Object, annotation, dig, label, secret_text, without_none
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.object_set import ObjectSet

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_TIMEOUT = 900


def imported_cluster(
    name: str, id_: str, *, harvester: bool, stays: bool = False, node_agent: bool | None = None
) -> Object:
    return PROVISIONING_CLUSTER.new(
        name,
        kinds.FLEET_DEFAULT,
        labels={kinds.PROVIDER: "harvester"} if harvester else None,
        annotations={
            kinds.CHOSEN_ID: id_,
            kinds.NO_CREATOR: "true",
            **kinds.adoption(id_ if stays else None),
            **system_agent.annotations(node_agent),
        },
        spec={},
    )


def import_record(
    name: str,
    *,
    rancher: RunningRancher,
    harvester: bool,
    parent: pulumi.Resource,
    after: After,
    known_as: str,
    cluster_id: str | None = None,
    node_agent: bool | None = None,
    adopt: bool = False,
    if_exists: str | None = None,
    timeout: int = _TIMEOUT,
    opts: pulumi.ResourceOptions | None = None,
) -> ObjectSet:
    """Rancher's side of `import_cluster`, which needs no route to the cluster."""
    id_ = cluster_id or kinds.cluster_id(known_as)
    record = imported_cluster(
        known_as, id_, harvester=harvester, stays=bool(cluster_id), node_agent=node_agent
    )
    return rancher.cluster.objects(
        f"{name}-cluster",
        {f"cluster {known_as}": [record]},
        parent=parent,
        after=[*after, rancher.ready],
        lifecycle=ImportLifecycle,
        adopt=adopt,
        if_exists=if_exists,
        timeout=timeout,
        opts=opts,
    )


def import_cluster(
    name: str,
    *,
    rancher: RunningRancher,
    cluster: Cluster,
    harvester: bool,
    parent: pulumi.Resource,
    after: After = (),
    known_as: str | None = None,
    cluster_id: str | None = None,
    node_agent: bool | None = None,
    adopt: bool = False,
    timeout: int = _TIMEOUT,
    opts: pulumi.ResourceOptions | None = None,
) -> Managed:
    """Register `cluster` with TLS verified, and unless it is a site, wait until Rancher reports it connected.

    :param known_as: Its name in Rancher; by default the cluster's own.
    :param cluster_id: The id that it has already, when an import is adopted.
    :param node_agent: Whether its nodes get Rancher's system agent. None leaves one that they have.
    :param adopt: Accept that this Rancher has imported it already. It then stays imported on removal.
    """
    known_as = known_as or cluster.name
    id_ = cluster_id or kinds.cluster_id(known_as)
    if cluster is rancher.cluster or known_as == kinds.LOCAL:
        raise Failure(f"cluster {cluster.name}: Rancher knows its own cluster as `local`; import only others")
    cluster.once("which Rancher imports it", object(), lambda: None)
    importable = Importable(
        cluster=cluster.name,
        harvester=harvester,
        adopt=adopt,
        resumes=id_ if rancher.cluster.outlives_state or rancher.is_restored else None,
        immutable={
            f"the Rancher id of {cluster.name}": id_,
            f"whether {cluster.name} is a Harvester": harvester,
        },
    )
    guard = Guard(
        f"{name}-importable", ImportableLifecycle, importable, parent=parent, cluster=cluster, after=after
    )
    settings = Registration(
        rancher=without_none(rancher.cluster.connection), address=rancher.address, id=id_, harvester=harvester
    )
    settings = settings.model_copy(update={"waits": False}) if cluster.is_site else settings
    # It comes first so that it is deleted last, and also cleans up after a registration that failed.
    preflight = cluster.hook(
        f"{name}-agent",
        DeregisterHook,
        settings,
        what=f"the agent of {cluster.name}",
        parent=parent,
        after=[guard, rancher.ready],
        timeout=timeout,
        opts=opts,
    )
    record = import_record(
        name,
        rancher=rancher,
        harvester=harvester,
        parent=parent,
        after=[guard, preflight],
        known_as=known_as,
        cluster_id=cluster_id,
        node_agent=node_agent,
        adopt=adopt,
        timeout=timeout,
        opts=opts,
    )
    connected = cluster.hook(
        f"{name}-connected",
        RegisterHook,
        settings,
        what=f"{cluster.name} to connect to Rancher",
        parent=parent,
        after=[record],
        triggers=[record.applied],
        timeout=timeout,
    )
    return Managed(id_, cluster, connected)


class Importable(ComponentSettings):
    cluster: str
    harvester: bool
    adopt: bool
    resumes: str | None = None
    """The cluster's id in a Rancher that was stopped or backed up with its data, and has left its agents in place."""


class ImportableLifecycle(ComponentLifecycle):
    settings: Importable

    def assess(self, change: Change[Importable]) -> Iterator[Consequence]:
        yield from super().assess(change)
        if change.old:
            return
        subject = f"cluster {self.settings.cluster}"
        if self.online:
            yield from _obstacles(subject, self.settings, self.api)
        if self.settings.harvester and not self.settings.adopt:
            effect = "Harvester's API restarts if it must learn Rancher's CA; virtual machines keep running"
            yield Consequence(Level.DISRUPTIVE, effect, subject)


def _obstacles(subject: str, new: Importable, api: "Api") -> Iterator[Consequence]:
    if (found := harvesters.is_harvester(api)) != new.harvester:
        yield refusal(
            subject, f"is {'' if found else 'not '}a Harvester; set `harvester: {str(found).lower()}`"
        )
    elif found and harvesters.manages_clusters(api):
        yield refusal(
            subject,
            f"manages clusters itself, so it cannot be imported; turn its {kinds.MULTI_CLUSTER} off first",
        )
    elif (server := harvesters.imported_into(api)) and not (
        new.adopt or registered_as(api) == (new.resumes or "")
    ):
        yield refusal(
            subject,
            f"is imported into {server} already; remove it there, or if that is this Rancher, adopt it by its id",
        )
    yield from harvesters.upgrade_refusals(api)


def _cleaning(subject: str, *, is_harvester: bool, is_away: bool) -> Consequence:
    """What Rancher's clean-up Job does. See its pkg/agent/clean/cluster.go."""
    if is_harvester:
        effect = (
            "keeps the RBAC of Rancher's users, cattle-impersonation-system and the Secret stv-aggregation"
        )
        return Consequence(Level.NOTICE, effect, subject)
    effect = (
        "Rancher deletes these namespaces there, with whatever is in them: cattle-system, cattle-fleet-system, "
        "cattle-impersonation-system, cattle-logging, cattle-prometheus and cattle-turtles-system"
    )
    return Consequence(Level.DESTRUCTIVE, "only if it connects meanwhile, " * is_away + effect, subject)


class ImportLifecycle(SetLifecycle):
    rules = {"*": {" ".join([*system_agent.PATHS, DELETED]): ASSESSED}}
    awaited = ()

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(PROVISIONING_CLUSTER)
        actual = dig(live, "status", "clusterName")
        if new is None:
            if not any(each and is_adopted(each) for each in (old, live)):
                id_ = actual or annotation(live or old, kinds.CHOSEN_ID)
                yield from self._removal(change.key, id_)
                yield _cleaning(
                    change.key,
                    is_harvester=label(live or old, kinds.PROVIDER) == "harvester",
                    is_away=bool(self.online and id_ and is_offline(self.api, id_)),
                )
        elif live is None and is_adopted(new) and self.online and self.api.serves(PROVISIONING_CLUSTER):
            yield refusal(change.key, "Rancher has no cluster of that name; check it, or leave out `id`")
        elif dig(live, "spec", "rkeConfig") is not None:
            yield refusal(change.key, "Rancher provisioned a cluster of that name; choose another name")
        elif actual and actual != annotation(new, kinds.CHOSEN_ID):
            yield refusal(change.key, f"has another id in Rancher; set `id: {actual}`")
        else:
            yield from system_agent.effects(
                self.cluster, change.key, old, new, annotation(new, kinds.CHOSEN_ID)
            )

    def write(self, change: MemberChange, apply: Apply) -> None:
        (new,) = change.new
        super().write(change, apply)
        system_agent.write(self.api, new, annotation(new, kinds.CHOSEN_ID))

    def _removal(self, subject: str, id_: str | None) -> Iterator[Consequence]:
        if self.online and id_ and (guests := self._guests_on(id_)):
            # https://github.com/harvester/harvester/issues/1799
            yield refusal(
                subject, f"hosts {abbreviate(guests)}, which could then not be deleted; remove them first"
            )
        effect = (
            "leaves Rancher, which deletes its projects and bindings: everybody who reaches it through Rancher "
            "loses access; that stops none of its own workloads"
        )
        yield Consequence(Level.IRREVERSIBLE, effect, subject)
        if self.online and id_ and (record := self.api.get(MANAGEMENT_CLUSTER.ref(id_))):
            yield from system_agent.left_behind(self.api, subject, record)
            # Its labels go first, while Fleet still reaches it.
            for manager in self.owner.patchers(record):
                yield from relabelling(self.api, record, None, manager)

    def _guests_on(self, id_: str) -> list[str]:
        guests = []
        for cluster in self.api.list(PROVISIONING_CLUSTER):
            namespace, _, name = dig(cluster, "spec", "cloudCredentialSecretName", default="").rpartition(":")
            credential = self.api.get(SECRET.ref(name, namespace or kinds.GLOBAL_DATA)) if name else None
            if secret_text(credential, "harvestercredentialConfig-clusterId") == id_:
                guests.append(cluster["metadata"]["name"])
        return guests
