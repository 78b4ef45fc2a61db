"""The first resource of every cluster: it proves that the cluster answers, and is the same as last time."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import pulumi
from pulumi import dynamic

from metalfleet.base.consequence import Consequence, RefusalError, refusal
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.lifecycle import Removal
from metalfleet.kube.apply.set_removal import SetRemoval
from metalfleet.kube.apply.set_state import Inputs, SetState
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.connection import same_cluster, uid_of, writing_client
from metalfleet.kube.objects import without_none
from metalfleet.kube.resources import lost_owner, reclaiming
from metalfleet.kube.resources.lost_owner import AWAITS_RECLAIM, RECLAIMED
from metalfleet.kube.resources.provider import BaseProvider, Resource
from metalfleet.kube.resources.reclaiming import Reclaim
from metalfleet.kube.resources.run import DECLARED_AS
from metalfleet.kube.resources.sites import SITE
from metalfleet.kube.resources.state import ResourceRecord

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class ClusterIdentity(Resource, name="Access", provider="metalfleet.kube.access:AccessProvider"):
    """Its random id is the token that marks what the stack owns on this cluster."""

    uid: pulumi.Output[str]


class IdentityProvider(BaseProvider):
    def check(self, _olds: Inputs, news: Inputs) -> dynamic.CheckResult:
        result = super().check(_olds, news)
        subject = f"cluster {news['cluster']}: "
        for failure in (each for each in result.failures if subject not in each.reason):
            failure.reason = subject + failure.reason
        return result

    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        if api and not news.get("uid"):
            same_cluster(api, olds)
        uid, name = news.get("uid") or olds.get("uid") or (api and uid_of(api)), news["cluster"]
        if api:
            kubeconfig.require_valid(
                *kubeconfig.select(kubeconfig.read(news["kubeconfig"])[0], news.get("context"))
            )
        if api and self.run and (other := self.run.cluster_names.setdefault(uid, name)) != name:
            reason = (
                f"is the same cluster as {other}, which no rule between them would see; use one name for both"
            )
            raise RefusalError(refusal(f"cluster {name}", reason))
        reclaim = reclaiming.current()
        marks = {
            RECLAIMED: reclaim.id if reclaim and not olds else olds.get(RECLAIMED),
            AWAITS_RECLAIM: None if reclaim and api else olds.get(AWAITS_RECLAIM),
        }
        return without_none({**news, "uid": uid, **marks})

    def read_ahead(self, inputs: Inputs, api: "Api") -> None:
        lost_owner.was_ever_reclaimed(api)

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterable[Consequence]:
        if api and news and AWAITS_RECLAIM in olds:
            if reclaim := reclaiming.current():
                return _taking(api, reclaim, news["cluster"])
            reason = "was down when the stack was reclaimed, and answers now; run `metalfleet reclaim` again"
            return [refusal(f"cluster {news['cluster']}", reason)]
        if not (api and olds and news and self.run and lost_owner.was_ever_reclaimed(api)):
            return ()
        saved = self.run.before.get(news[DECLARED_AS].split(" ", 1)[1])
        return lost_owner.locked_out(api, saved.id, news["cluster"], olds.get(RECLAIMED)) if saved else ()

    def reclaimed(
        self, news: Inputs, api: "Api | None", reclaim: Reclaim
    ) -> tuple[Inputs, Iterable[Consequence]]:
        news = self.prepare({}, news, api)
        return news, () if api is None or news.get("token") else _taking(api, reclaim, news["cluster"])

    def hold_back(self, olds: Inputs, news: Inputs, down: Mapping[str, str]) -> Inputs:
        reclaim, news = None if olds else reclaiming.current(), self.prepare(olds, news, None)
        return news | {AWAITS_RECLAIM: True} if reclaim and not news.get("token") else news

    def observe(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        from metalfleet.kube.client.api import UnreachableError

        # Whatever is on the cluster says so itself if it cannot be refreshed.
        with suppress(UnreachableError):
            self.reading_client(props)
        return dynamic.ReadResult(id_, props)

    def create(self, props: Inputs) -> dynamic.CreateResult:
        created, reclaim = super().create(props), reclaiming.current()
        if reclaim and "uid" in props and RECLAIMED in props and not props.get("token"):
            api = writing_client(props)
            if marks := lost_owner.marks_of(api, reclaim, props["cluster"]):
                lost_owner.lock_out_others(api, marks.token, reclaim.stack, props[RECLAIMED])
                return dynamic.CreateResult(marks.token, created.outs)
        return dynamic.CreateResult(props.get("token") or created.id, created.outs)

    def removal(self, resource: ResourceRecord, api: "Api | None", declared: Collection[str]) -> Removal:
        name, reclaimed = resource.inputs["cluster"], resource.inputs.get(RECLAIMED)
        if api and (refused := [*lost_owner.locked_out(api, resource.id, name, reclaimed)]):
            return Removal(refused)
        failed = _sets(api, resource.id, confirmed=False) if api else []
        return Removal([found for each in failed for found in each.judged().consequences])

    def remove(self, id_: str, props: Inputs) -> None:
        """Every set in Pulumi's state has gone by now, so the ledgers that are left have none."""
        if SITE in props and "uid" not in props:
            return  # It has never answered.
        api = writing_client(props)
        for failed_create in _sets(api, id_, confirmed=False):
            failed_create.remove()
        for retained in _sets(api, id_, confirmed=True):
            retained.let_go()
        if RECLAIMED in props:
            lost_owner.lift(api, id_)


def _taking(api: "Api", reclaim: Reclaim, cluster: str) -> Iterable[Consequence]:
    return lost_owner.taking(lost_owner.marks_of(api, reclaim, cluster), reclaim, cluster)


def _sets(api: "Api", token: str, *, confirmed: bool) -> list[SetRemoval]:
    ledgers = Ledger.of_stack(api, token, confirmed=confirmed)
    return [SetRemoval(api, SetState.from_ledger(each, token)) for each in ledgers]
