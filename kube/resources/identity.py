"""The first resource of every cluster: it proves that the cluster answers, and is the same as last time."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import pulumi
from pulumi import dynamic

from metalfleet.base.consequence import RefusalError, refusal
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.lifecycle import Removal
from metalfleet.kube.apply.set_removal import SetRemoval
from metalfleet.kube.apply.set_state import Inputs, SetState
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.connection import same_cluster, uid_of, writing_client
from metalfleet.kube.objects import without_none
from metalfleet.kube.resources.provider import BaseProvider, Resource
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
        return without_none({**news, "uid": uid})

    def hold_back(self, olds: Inputs, news: Inputs, down: Mapping[str, str]) -> Inputs:
        return self.prepare(olds, news, None)

    def observe(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        from metalfleet.kube.client.api import UnreachableError

        # Whatever is on the cluster says so itself if it cannot be refreshed.
        with suppress(UnreachableError):
            self.reading_client(props)
        return dynamic.ReadResult(id_, props)

    def create(self, props: Inputs) -> dynamic.CreateResult:
        created = super().create(props)
        return dynamic.CreateResult(props.get("token") or created.id, created.outs)

    def removal(self, resource: ResourceRecord, api: "Api | None", declared: Collection[str]) -> Removal:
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


def _sets(api: "Api", token: str, *, confirmed: bool) -> list[SetRemoval]:
    ledgers = Ledger.of_stack(api, token, confirmed=confirmed)
    return [SetRemoval(api, SetState.from_ledger(each, token)) for each in ledgers]
