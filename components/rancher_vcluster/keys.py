"""Keeps the virtual cluster's keys through a stop or a removal, and says what becomes of them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.rancher.harvester import is_harvester
from metalfleet.components.rancher.registration import registered_as
from metalfleet.components.rancher.vcluster_keys import ETCD_CLAIM, TIES, at_risk, secret_in, tie_to_claim
from metalfleet.components.rancher_vcluster.volume import RAN
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import VOLUME_CLAIM, annotation
from metalfleet.kube.resources.hook import HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_TIED = "holds the virtual cluster's keys, and is tied to its volume so that it outlasts an uninstall"


class Keys(Settings):
    namespace: str


class KeepKeysHook(HookLifecycle):
    settings: Keys

    def on_apply(self) -> list[str]:
        return [TIES]

    def apply(self) -> None:
        tie_to_claim(self.api, self.settings.namespace)

    def verify(self) -> None:
        if at_risk(self.api, self.settings.namespace):
            raise Pending(f"an uninstall would delete {secret_in(self.settings.namespace)}")


def effects(api: "Api", namespace: str, *, starting: bool) -> Iterator[Consequence]:
    secret, claim = secret_in(namespace), VOLUME_CLAIM.ref(ETCD_CLAIM, namespace)
    if at_risk(api, namespace):
        yield Consequence(Level.NOTICE, _TIED, str(secret))
    elif starting and annotation(api.get(claim), RAN) and not api.get(secret):
        effect = (
            "is gone, so the virtual cluster gets new keys, and the tokens of its clusters' system agents and "
            "Fleet agents stop working; restore it first if you have a copy"
        )
        yield Consequence(Level.DISRUPTIVE, effect, str(secret))


def removal_effects(api: "Api", namespace: str) -> Iterator[Consequence]:
    """The host's withdrawal keeps the keys, but a host that is among `content.imports` does not withdraw."""
    secret = secret_in(namespace)
    if not at_risk(api, namespace):
        return
    if registered_as(api) and not is_harvester(api):
        yield refusal(
            str(secret),
            "holds the keys to Rancher's data, and an uninstall would delete it; run `up` once with the component "
            f"declared, or `kubectl -n {namespace} patch secret {secret.name} --type=merge "
            """-p '{"metadata":{"ownerReferences":null}}'` on the host""",
        )
    else:
        yield Consequence(Level.NOTICE, _TIED, str(secret))
