"""A Secret that a setting names in place of its content. It is somebody else's, so it must be there and stay."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.kube.client.polling import fetch
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import SECRET, Object, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def existing_secret_refusals(
    members: Sequence[MemberChange], named: Callable[[Object], str | None], setting: str, api: "Api | None"
) -> Iterator[Consequence]:
    """:param named: Gives the name of the Secret that a member's last object uses."""
    foreign: dict[str, Ref] = {}
    for member in (each for each in members if each.new):
        user = member.new[-1]
        ref = SECRET.ref(named(user) or "", user["metadata"].get("namespace"))
        if not ref.name or ref in map(Ref.of, member.new):
            continue
        if ref in map(Ref.of, member.old):
            yield refusal(
                member.key, f"`{setting}` names the stack's own Secret, which would go; name another"
            )
        elif (live := member.live.get(Ref.of(user))) is None or named(live) != ref.name:
            foreign[member.key] = ref
    there = fetch(api, {*foreign.values()}) if api else {}
    for key in (key for key, ref in foreign.items() if api and ref not in there):
        yield refusal(key, f"`{setting}` names no Secret in its namespace; make that first")
