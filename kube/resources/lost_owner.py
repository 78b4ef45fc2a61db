"""Finds the token with which a lost state marked its objects on a cluster, and keeps that state out afterwards."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, RefusalError, abbreviate, refusal
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.ownership import OWNER, Owner
from metalfleet.kube.objects import SECRET, Ref, annotation, label
from metalfleet.kube.resources.reclaiming import Declared, Reclaim

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

RECLAIMED = "reclaimed"
"""A saved input of a cluster's identity: the id of the reclaim that made its state."""
AWAITS_RECLAIM = "awaitsReclaim"
"""Another: the site was down then, so the id is not its token. Pulumi replaces an identity that loses this."""
_FENCE, _BY = "metalfleet.io/reclaimed", "metalfleet.io/reclaimed-by"
_AS_APPLIED = "reclaim with the stack file as it was last applied, and edit it afterwards"


@dataclass
class Marks:
    """What one state has left on a cluster."""

    token: str = ""
    ledgers: list[Ledger] = field(default_factory=list)
    releases: set[str] = field(default_factory=set)

    @property
    def objects(self) -> set[str]:
        return {ref.identity for each in self.ledgers for refs in each.members.values() for ref in refs}

    def holds_any(self, declared: Declared) -> bool:
        return bool(self.objects & declared.objects or self.releases & declared.releases)

    def is_exactly(self, declared: Declared) -> bool:
        """For a stack that only patches objects here, or shares them."""
        return bool(self.ledgers) and all(
            sorted(each.members) == declared.sets.get(each.name) for each in self.ledgers
        )


def _all_marks(api: "Api") -> list[Marks]:
    found: dict[str, Marks] = defaultdict(Marks)
    for token, ledger in Ledger.of_all_stacks(api):
        found[token].ledgers.append(ledger)
    for record in api.list(SECRET, labels=f"owner=helm,{OWNER}", metadata_only=True):
        release = f"{record['metadata']['namespace']}/{label(record, 'name')}"
        found[label(record, OWNER).partition(".")[0]].releases.add(release)
    return [Marks(token, each.ledgers, each.releases) for token, each in sorted(found.items())]


def marks_of(api: "Api", reclaim: Reclaim, cluster: str) -> Marks | None:
    """Those of the one state that had what the stack declares there. None if no state had any of it."""
    declared, everyone, subject = reclaim.on(cluster), _all_marks(api), f"cluster {cluster}"
    owners = [each for each in everyone if each.holds_any(declared)] or [
        each for each in everyone if each.is_exactly(declared) and each.token not in reclaim.living
    ]
    for each in owners:
        if stack := reclaim.living.get(each.token):
            reason = f"what the stack file declares there belongs to stack {stack}, whose state is not lost"
            raise RefusalError(refusal(subject, f"{reason}; remove it from one of the two files"))
    if len(owners) > 1:
        tokens = abbreviate([each.token for each in owners])
        reason = f"what the stack file declares there has the marks of several stacks ({OWNER}: {tokens})"
        raise RefusalError(refusal(subject, f"{reason}; {_AS_APPLIED}"))
    return owners[0] if owners else None


def taking(marks: Marks | None, reclaim: Reclaim, cluster: str) -> Iterator[Consequence]:
    """A stack is taken whole or not at all, so no file can take a part of somebody else's."""
    declared, subject = reclaim.on(cluster), f"cluster {cluster}"
    if marks is None:
        if cluster in reclaim.logins:
            yield refusal(
                subject, "its --kubeconfig leads to a cluster with none of this stack's marks; check it"
            )
        return
    for each in (each for each in marks.ledgers if each.name not in declared.sets):
        ledger = Ledger.address(Owner(marks.token, each.name))
        yield refusal(
            f"{subject}: {each.name}",
            f"is the same stack's, and is not in the stack file; {_AS_APPLIED}. "
            f"To give that part up, delete {ledger}",
        )
    for release in sorted(marks.releases - declared.releases):
        yield refusal(
            f"{subject}: Helm release {release}",
            f"is the same stack's, and is not in the stack file; {_AS_APPLIED}",
        )
    yield Consequence(
        Level.NOTICE, f"{TAKEN}{marks.token}, and any other state that has it is locked out", subject
    )
    for each in (each for each in marks.ledgers if each.members):
        yield Consequence(
            Level.NOTICE, f"takes back {abbreviate(sorted(each.members))}", f"{subject}: {each.name}"
        )
    for release in sorted(marks.releases):
        yield Consequence(Level.NOTICE, "is taken back", f"{subject}: Helm release {release}")


TAKEN = "is reclaimed with the owner token "


def _fence(token: str) -> Ref:
    return SECRET.ref(f"metalfleet.{token}.reclaimed", "kube-system")


def lock_out_others(api: "Api", token: str, stack: str, reclaimed: str) -> None:
    """Two states with one token would each delete what the other declares."""
    ref, by = _fence(token), f"stack {stack} on {datetime.now(UTC):%Y-%m-%d}"
    api.apply(SECRET.new(ref.name, ref.namespace, labels={_FENCE: reclaimed}, annotations={_BY: by}))


def was_ever_reclaimed(api: "Api") -> bool:
    return bool(api.list(SECRET, "kube-system", labels=_FENCE, metadata_only=True))


def locked_out(api: "Api", token: str, cluster: str, reclaimed: str | None) -> Iterator[Consequence]:
    """:param reclaimed: The state's `RECLAIMED`."""
    if (fence := api.get(_fence(token))) and label(fence, _FENCE) != reclaimed:
        yield refusal(
            f"cluster {cluster}",
            f"was reclaimed by {annotation(fence, _BY)}, so another state has it now. Use that one; or, if "
            f"this state is the right one, discard the other and delete {_fence(token)}",
        )


def lift(api: "Api", token: str) -> None:
    api.delete(_fence(token))
