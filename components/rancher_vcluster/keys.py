"""The virtual cluster's CA and service-account key, without which every token that Rancher gave out is invalid.

With its data in etcd, the control plane has no volume, and they are only in a Secret. vcluster gives that to
its Service, so an uninstall would delete it (EnsureCerts in its pkg/certs/ensure.go). Given to the claim
instead, it lasts exactly as long as the data.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from metalfleet.components.rancher_vcluster.kinds import ADDON, RELEASE
from metalfleet.components.rancher_vcluster.volume import CLAIM_NAMES, RAN
from metalfleet.kube.consequence import Consequence, Level, refusal
from metalfleet.kube.objects import SECRET, SERVICE, VOLUME_CLAIM, Object, Ref, annotation, dig
from metalfleet.kube.polling import Pending

if TYPE_CHECKING:
    from metalfleet.kube.api import Api


def _secret(namespace: str) -> Ref:
    return SECRET.ref(f"{RELEASE}-certs", namespace)


def _claim(api: "Api", namespace: str) -> Object | None:
    """None with SQLite, whose claim holds the keys itself."""
    return api.get(VOLUME_CLAIM.ref(CLAIM_NAMES["etcd"], namespace))


def _at_risk(api: "Api", namespace: str) -> bool:
    secret = _claim(api, namespace) and api.get(_secret(namespace))
    return any(
        each["kind"] == SERVICE.kind for each in dig(secret, "metadata", "ownerReferences", default=[])
    )


def keep(api: "Api", params: Mapping[str, Any]) -> None:
    namespace = params["namespace"]
    if _at_risk(api, namespace) and (claim := _claim(api, namespace)):
        owner = {"apiVersion": claim["apiVersion"], "kind": claim["kind"]}
        owner |= {key: claim["metadata"][key] for key in ("name", "uid")}
        api.patch(_secret(namespace), {"metadata": {"ownerReferences": [owner]}})


def are_kept(api: "Api", params: Mapping[str, Any]) -> None:
    if _at_risk(api, params["namespace"]):
        raise Pending(f"an uninstall would delete {_secret(params['namespace'])}")


def effects(api: "Api", namespace: str, *, starting: bool) -> Iterator[Consequence]:
    subject = str(_secret(namespace))
    if _at_risk(api, namespace):
        effect = "holds the virtual cluster's keys, and is tied to its volume so that it outlasts a stop"
        yield Consequence(Level.NOTICE, effect, subject)
    elif starting and annotation(_claim(api, namespace), RAN) and not api.get(_secret(namespace)):
        effect = (
            "is gone, so the virtual cluster gets new keys, and the tokens of its clusters' system agents and "
            "Fleet agents stop working; restore it first if you have a copy"
        )
        yield Consequence(Level.DISRUPTIVE, effect, subject)


def removal_refusals(api: "Api", namespace: str) -> Iterator[Consequence]:
    """The Addon's rules keep the keys on their way out. A Helm release has nothing that could."""
    secret = _secret(namespace)
    if _at_risk(api, namespace) and not api.get(ADDON.ref(RELEASE, namespace)):
        yield refusal(
            str(secret),
            "holds the keys to Rancher's data, and an uninstall would delete it; run `up` once with the component "
            f"declared, or `kubectl -n {namespace} patch secret {secret.name} --type=merge "
            """-p '{"metadata":{"ownerReferences":null}}'` on the host""",
        )
