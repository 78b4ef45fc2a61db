"""Judges a removal whole: every resource that a run deletes, before any of them has gone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from metalfleet.base.consequence import Consequence, Level, refusal, unjudged
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.consequence_report import Located, refuse
from metalfleet.kube.apply.lifecycle import Removal
from metalfleet.kube.apply.set_state import Inputs, declared_objects
from metalfleet.kube.client.connection import client, same_cluster
from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.engine import decrypted
from metalfleet.kube.resources.state import (
    FINALIZER,
    OBJECT_SET,
    OURS,
    RELEASE,
    ResourceRecord,
    is_foreign,
    provider_of,
    release_subject,
)

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

Connect = Callable[[Inputs], "Api"]


class _Removable(Protocol):
    def reads_cluster(self, news: Inputs) -> bool: ...

    def removal(self, resource: ResourceRecord, api: "Api | None", declared: Collection[str]) -> Removal: ...


def protected(name: str) -> Consequence:
    return refusal(
        name, "is protected against removal; put it back, or lift the protection with one `up` beforehand"
    )


def removal_consequences(
    gone: Sequence[ResourceRecord],
    staying: Sequence[Inputs],
    connect: Connect | None,
    *,
    applied: bool = False,
) -> Iterator[Located]:
    """What deleting these resources does, refusals included. It changes nothing.

    :param gone: Each after those that it depends on.
    :param staying: The inputs of the resources that are still declared. What their sets hold is handed over.
    :param connect: None to judge without a cluster.
    :param applied: Those sets have had their turn, so a hand-over that has not happened never will.
    """
    leaving = {each.urn for each in gone}
    finalizers = {each.name: each.inputs for each in gone if each.type == FINALIZER}
    sets = (inputs for inputs in staying if "members" in inputs and "rules" in inputs)
    declared = declared_objects(sets) if any(each.type == OBJECT_SET for each in gone) else {}
    clusters = _Clusters(connect)
    unreachable = sites.unreachable_removals(gone, staying, connect) if connect else {}
    yield from ((each, name) for name, each in unreachable.items())
    # Bit n of a resource's number says that Pulumi deletes the nth before it.
    earlier: dict[str, int] = defaultdict(int)
    for n, each in enumerate(reversed(gone)):
        for urn in each.dependencies:
            earlier[urn] |= earlier[each.urn] | 1 << n
        cluster = each.inputs.get("cluster")
        if each.protect and not each.superseded:
            yield protected(each.name), cluster
        if (
            each.retain_on_delete
            or each.deleted_with in leaving
            or cluster in unreachable
            or sites.has_nothing_there(each)
        ):
            continue
        if each.type == RELEASE:
            finalizer = finalizers.get(each.name, {})
            spared = ", unless something that stays still needs it" if finalizer.get("neededWhile") else ""
            effect = Consequence(
                Level.DISRUPTIVE,
                f"is uninstalled{spared}",
                release_subject(each.inputs["namespace"], each.inputs["name"]),
            )
            yield effect, finalizer.get("cluster")
        elif is_foreign(each):
            yield unjudged(f"{each.type} {each.name}", ["deleting it"]), None
        elif each.type.startswith(OURS) and not each.superseded:
            provider: _Removable = provider_of(each)
            api = (
                clusters.as_found(each.inputs, earlier[each.urn])
                if provider.reads_cluster(each.inputs)
                else None
            )
            removal = provider.removal(each, api, declared.get(cluster, set()))
            clusters.note(removal, each.inputs, 1 << n)
            yield from ((found, cluster) for found in removal.consequences)
            reason = "has not been taken over by the set that declares it now; run a whole `up` that succeeds"
            yield from ((refusal(key, reason), cluster) for key in removal.handed_over if applied)


def require_removable(
    gone: Sequence[ResourceRecord], staying: Sequence[Inputs], *, applied: bool = True
) -> list[Consequence]:
    """For a provider or a program: the consequences, or a failure if any is refused."""
    found = removal_consequences(
        gone, staying, lambda inputs: client(decrypted(inputs, "kubeconfig")), applied=applied
    )
    refuse(consequences := [each for each, _ in found])
    return consequences


class _Clusters:
    """A rule that refuses a deletion runs once the resource's dependents have gone, so it must not see them."""

    def __init__(self, connect: Connect | None) -> None:
        self._connect = connect
        self._verified: set[tuple[Api, str | None]] = set()
        self._deleted: dict[str, dict[str, int]] = defaultdict(dict)
        self._selected: dict[tuple[str, str, str], int] = {}

    def note(self, removal: Removal, inputs: Inputs, bit: int) -> None:
        self._deleted[inputs.get("cluster", "")].update(dict.fromkeys(removal.deleted, bit))
        self._selected.update(dict.fromkeys(removal.taken_along, bit))

    def as_found(self, inputs: Inputs, earlier: int) -> "Api | None":
        if self._connect is None:
            return None
        from metalfleet.kube.apply.deletion_view import DeletionView

        api = self._connect(inputs)
        if (api, inputs.get("uid")) not in self._verified:
            try:
                self._verified.add((same_cluster(api, inputs), inputs.get("uid")))
            except OutageError as error:
                raise Failure(f"cluster {inputs['cluster']}: {error}") from None
        return DeletionView(api, self._deleted[inputs["cluster"]], self._selected, earlier)
