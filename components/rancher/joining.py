"""Whether imported clusters have dialled in, as Rancher sees it. No site is contacted, and one wait serves them all."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from metalfleet.base.consequence import abbreviate
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.registration import manifest_url
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.apply.readiness import Progress
from metalfleet.kube.client.polling import Pending, fetch
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import NAMESPACE, Kind, Object, dig, is_true
from metalfleet.kube.resources.guard import GuardLifecycle
from metalfleet.kube.resources.sites import DEFERRED, DOWN

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_NOT_JOINED = (
    "has not joined Rancher (its pods must reach Rancher's URL: see the log of cattle-cluster-agent)"
)
_NOT_REGISTERED = "has not dialled in to Rancher (run its `registrationCommand`, from the stack's outputs)"
_DISCONNECTED = "is disconnected from Rancher"


class Imports(Settings):
    ids: dict[str, str]
    """By name."""
    manual: list[str] = []


class Joining(Imports):
    patience: int
    silent: dict[str, Any]
    """By site, something if it does not answer. It has then got no agent from this run."""


def _records(api: "Api", ids: Mapping[str, str]) -> dict[str, Object | None]:
    live = fetch(api, map(kinds.MANAGEMENT_CLUSTER.ref, ids.values()))
    return {name: live.get(kinds.MANAGEMENT_CLUSTER.ref(id_)) for name, id_ in ids.items()}


def _is_connected(record: Object | None) -> bool:
    return is_true(record, "Connected") and is_true(record, "Ready")


def is_offline(api: "Api", id_: str) -> bool:
    """Rancher's controllers for that cluster then do nothing, and catch up by themselves."""
    record = None if id_ == kinds.LOCAL else api.get(kinds.MANAGEMENT_CLUSTER.ref(id_))
    return record is not None and not is_true(record, "Connected")


def await_agents(api: "Api", params: Joining) -> None:
    """It does not fail for an agent that stays away: `connections` reports that."""
    made = fetch(
        api, (kind.ref(id_) for id_ in params.ids.values() for kind in (kinds.MANAGEMENT_CLUSTER, NAMESPACE))
    )
    if missing := [
        name
        for name, id_ in params.ids.items()
        if not {kinds.MANAGEMENT_CLUSTER.ref(id_), NAMESPACE.ref(id_)} <= made.keys()
    ]:
        raise Pending(f"Rancher has not taken up {abbreviate(missing)} yet")

    def states(names: Sequence[str]) -> dict[str, State]:
        records = _records(api, {name: params.ids[name] for name in names})
        return {
            name: READY if _is_connected(each) else State("not connected", is_away=True)
            for name, each in records.items()
        }

    expected = [name for name, is_silent in params.silent.items() if not is_silent]
    Progress("imports to connect to Rancher", expected, states).wait(patience=params.patience)


def connections(api: "Api", params: Imports) -> dict[str, dict[str, str]]:
    down, deferred = {}, {}
    for name, record in _records(api, params.ids).items():
        if _is_connected(record):
            continue
        # Rancher reads the version through the agent, and keeps it.
        if dig(record, "status", "version", "gitVersion"):
            down[name] = _DISCONNECTED
        elif name in params.manual:
            down[name] = _NOT_REGISTERED
        else:
            down[name] = deferred[name] = _NOT_JOINED
    return {DOWN: down, DEFERRED: deferred}


def commands(api: "Api", params: Imports) -> dict[str, SecretStr]:
    """By import, what to run with its kubeconfig. Unlike Rancher's own for a private CA, it verifies the server."""
    ca, found = kinds.setting(api, "cacerts"), {}
    for name, id_ in params.ids.items():
        url = shlex.quote(manifest_url(api, id_)[0])
        download = (
            f"printf '%s\\n' {shlex.quote(ca)} | curl -fsS --cacert /dev/stdin {url}"
            if ca
            else f"curl -fsS {url}"
        )
        found[name] = SecretStr(f"{download} | kubectl apply -f -")
    return found


class ForceRemove(Settings):
    clusters: list[str]


class ForceRemoveLifecycle(GuardLifecycle):
    """The removal that uses the consent says what it does."""

    settings: ForceRemove
    rules = {"*": {f"spec.* {DELETED}": HARMLESS}}

    def objects(self) -> list[Object]:
        return [
            Kind("metalfleet.io/v1", "Consent").new("forceRemove", spec={"clusters": self.settings.clusters})
        ]
