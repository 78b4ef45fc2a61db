"""The first resource of every cluster: it proves that the cluster answers, and is the same as last time."""

from typing import TYPE_CHECKING

import pulumi
from pulumi import dynamic

from metalfleet.kube.dynamic import Inputs, Provider, deleting_client, same_cluster, uid_of
from metalfleet.kube.ledger import Ledger
from metalfleet.kube.object_set import remove_set
from metalfleet.kube.objects import present
from metalfleet.kube.set_state import SetState

if TYPE_CHECKING:
    from metalfleet.kube.api import Api


class Access(dynamic.Resource, module="metalfleet", name="Access"):
    """Its random id is the token that marks what the stack owns on this cluster."""

    uid: pulumi.Output[str]

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(AccessProvider(), name, inputs, opts)


class AccessProvider(Provider):
    def check(self, _olds: Inputs, news: Inputs) -> dynamic.CheckResult:
        result = super().check(_olds, news)
        for failure in result.failures:
            failure.reason = f"cluster {news['cluster']}: {failure.reason}"
        return result

    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        expected = news.get("uid") or olds.get("uid")
        if api:
            same_cluster(api, {"uid": expected})
        return present({**news, "uid": expected or (api and uid_of(api))})

    def create(self, props: Inputs) -> dynamic.CreateResult:
        created = super().create(props)
        return dynamic.CreateResult(props.get("token") or created.id, created.outs)

    def delete(self, _id: str, _props: Inputs) -> None:
        # Every set in Pulumi's state has gone by now. A ledger that is left belongs to a failed create.
        api = deleting_client(_props)
        for ledger in Ledger.of_stack(api, _id):
            remove_set(api, SetState.from_ledger(ledger, _id))
