"""The certificates that a running Rancher serves, or has its agents trust."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.certificates import Ending, ending
from metalfleet.base.consequence import Consequence
from metalfleet.components.rancher.kinds import SYSTEM_NAMESPACE, setting
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.objects import SECRET, Kind, dig, secret_text

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_INGRESS = Kind("networking.k8s.io/v1", "Ingress").ref("rancher", SYSTEM_NAMESPACE)


def _ending(api: "Api") -> Iterator[Ending]:
    yield from ending("Rancher's setting cacerts", setting(api, "cacerts"))
    served = [each.get("secretName") for each in dig(api.get(_INGRESS), "spec", "tls", default=[])]
    for name in filter(None, served):
        ref = SECRET.ref(name, SYSTEM_NAMESPACE)
        yield from ending(str(ref), secret_text(api.get(ref), "tls.crt") or "")


def notices(api: "Api") -> list[Consequence]:
    return [each.notice() for each in _ending(api)]


def health(api: "Api") -> dict[str, State]:
    return dict(map(State.of_certificate, _ending(api)))
