"""An ObjectSet's inputs as the provider sees them, and the changes between two of them."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from metalfleet.base.consequence import Consequence
from metalfleet.base.masking import MASK
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.apply.packed import is_edited, secrets_in, unpack
from metalfleet.kube.apply.pages import members_in
from metalfleet.kube.client.polling import fetch
from metalfleet.kube.ids import load
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Object, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

Inputs = dict[str, Any]
REPLACEMENT = "replacement"
"""A saved input that tells a resource from those that it replaced, whose id it keeps."""


class SetState:
    """Empty inputs stand for a set that does not exist."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.members = members_in(inputs)
        self.hidden = secrets_in(inputs.get("secrets"))
        token = inputs.get("owner", "")
        self.owner = Owner(token if isinstance(token, str) else "", inputs.get("name", ""))

    @classmethod
    def from_ledger(cls, ledger: Ledger, token: str) -> Self:
        """A set that never reached Pulumi's state. Its objects are known by address only."""
        members = {key: json.dumps(_stubs(refs)) for key, refs in ledger.members.items()}
        return cls({**ledger._asdict(), "owner": token, "members": members})

    @cached_property
    def digest(self) -> str:
        parts = [self.members, self.inputs.get("secrets"), self.inputs.get("settings")]
        text = json.dumps([*parts, int(self.inputs.get("resumed", 0))], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    @cached_property
    def settings(self) -> SetSettings:
        if not (id_ := self.inputs.get("rules")):
            return SetSettings()
        settings: SetSettings = load(id_).settings_type().load(json.loads(self.inputs["settings"]), id_)
        return settings

    def lifecycle(self, api: "Api | None") -> SetLifecycle:
        lifecycle: SetLifecycle = load(self.inputs["rules"])(self.settings, api, self.owner)
        lifecycle.peers = secrets_in(self.inputs.get("peers")) or {}
        return lifecycle

    def secrets(self, key: str) -> list[Any]:
        return (self.hidden or {}).get(key, [])

    def objects(self, key: str) -> list[Object]:
        return unpack(self.members[key], self.secrets(key)) if key in self.members else []


def judge(
    old: SetState, new: SetState, members: Sequence[MemberChange], api: "Api | None"
) -> list[Consequence]:
    was, now = (each.settings if each.inputs else None for each in (old, new))
    return (new if new.inputs else old).lifecycle(api).judge(Change(was, now, members, len(old.members)))


def rotated(old: SetState, new: SetState) -> set[str]:
    """The members whose secret values differ. Where those are masked, the counters from `check` tell."""
    if old.hidden is None or new.hidden is None:
        before, now = (each.inputs.get("secretChanges", {}) for each in (old, new))
        return {key for key in now if now[key] != before.get(key)}
    return {key for key in new.members if key in old.members and old.secrets(key) != new.secrets(key)}


def is_tried_again(olds: Inputs, news: Inputs, key: str) -> bool:
    return int(news.get("tries", {}).get(key, 0)) > int(olds.get("tries", {}).get(key, 0))


def unfinished(old: SetState, ledger: Ledger | None) -> bool:
    """Whether the cluster may hold something other than what Pulumi's state says."""
    return (ledger.digest if ledger else None) != (old.digest if old.inputs else None)


def changes(old: SetState, new: SetState, api: "Api | None", ledger: Ledger | None) -> list[MemberChange]:
    """The members to act on, with their live objects. After an unfinished run or a replacement, that is all."""
    anew = old.owner != new.owner or old.inputs.get(REPLACEMENT) != new.inputs.get(REPLACEMENT)
    everything = api is not None and (anew or unfinished(old, ledger))
    secrets, drifted = rotated(old, new), old.inputs.get("drift", {})
    strays = ledger.members if ledger and everything else {}
    moved = set(new.inputs.get("handedOver", ()))
    found = []
    for key in sorted({*new.members, *old.members, *strays}):
        if (
            everything
            or is_edited(old.members.get(key), new.members.get(key))
            or key in secrets
            or key in drifted
            or is_tried_again(old.inputs, new.inputs, key)
        ):
            before, now = old.objects(key), new.objects(key)
            listed = {*refs(before), *refs(now)}
            before += _stubs(ref for ref in strays.get(key, ()) if ref not in listed)
            before = [obj for obj in before if Ref.of(obj).identity not in moved] if moved else before
            if before or now:
                is_stray = key not in old.members and key not in new.members
                hidden = [*old.secrets(key), *new.secrets(key)]
                found.append(
                    MemberChange(key, before, now, key in secrets, is_stray=is_stray, secrets=hidden)
                )
    if api is not None:
        live = fetch(api, (ref for change in found for ref in refs(change.old + change.new)))
        for change in found:
            change.live = {ref: live[ref] for ref in refs(change.old + change.new) if ref in live}
    return found


def declared_objects(sets: Iterable[Inputs]) -> dict[str | None, set[str]]:
    """By cluster, the identities of the objects that these sets hold. A patch holds none."""
    found: dict[str | None, set[str]] = {}
    for inputs in sets:
        # Pulumi blanks a secret wherever its text occurs in an event, which can leave something that is not JSON.
        with suppress(json.JSONDecodeError):
            members = {} if json.loads(inputs["settings"]).get("patch") else members_in(inputs)
            held = (ref.identity for text in members.values() for ref in refs(unpack(text)))
            found.setdefault(inputs["cluster"], set()).update(held)
    return found


def refs(objects: Iterable[Object]) -> list[Ref]:
    """The addresses of the objects, less those whose name is not known yet."""
    return [ref for ref in map(Ref.of, objects) if MASK not in ref]


def _stubs(addresses: Iterable[Ref]) -> list[Object]:
    return [ref.type.new(ref.name, ref.namespace) for ref in addresses]
