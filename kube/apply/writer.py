"""Writes and removes the objects of one ObjectSet."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

import tenacity

from metalfleet.base.consequence import Consequence, RefusalError, abbreviate, refusal
from metalfleet.base.masking import scrub
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.ownership import ADOPTED, OWNER, RELEASED, Owner, is_adopted, release_patch
from metalfleet.kube.apply.removed_blocks import prepared
from metalfleet.kube.apply.set_state import SetState
from metalfleet.kube.client.api import Api, ApiError
from metalfleet.kube.client.polling import Pending, concurrently, fetch, until
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import (
    CRD,
    MANAGER,
    NAMESPACE,
    SECRET,
    Kind,
    Object,
    Ref,
    dig,
    encode,
    label,
    merge,
)

T = TypeVar("T")

_FIRST = (NAMESPACE.kind, CRD.kind)
_SECOND = (SECRET.kind, "ConfigMap", "ServiceAccount", "Role", "ClusterRole")
_CONFLICT, _ATTEMPTS = 409, 8
_ABSENT = "1"
"""A resource version that no object has. An apply with it creates the object, or is a conflict."""
_ANOTHER_STACKS = (
    "belongs to another stack; remove it there, or if that stack's state is lost, "
    "run `metalfleet reclaim` on it"
)


def still_needed(api: Api, kinds: Iterable[Sequence[str]]) -> str | None:
    """The objects of those kinds that exist, named; None if there are none."""
    users = [str(Ref.of(obj)) for kind in kinds for obj in api.list(Kind(*kind), metadata_only=True)]
    return abbreviate(users, 3) or None


class Writer:
    def __init__(self, api: Api, old: SetState, new: SetState) -> None:
        self.api, self.old = api, old
        self.set = new if new.inputs else old
        self.lifecycle = self.set.lifecycle(api)
        self.patches = self.set.settings.patch
        self.mark = self.set.owner.mark
        self.marks = {self.mark, old.owner.mark}

    def owns(self, live: Object) -> bool:
        return self.patches or label(live, OWNER) in self.marks

    def is_foreign(self, live: Object) -> bool:
        is_free = label(live, OWNER) == RELEASED or self.is_blank(live)
        return not (self.owns(live) or self.set.owner.same_stack(live) or is_free)

    def is_blank(self, live: Object) -> bool:
        return not label(live, OWNER) and self.lifecycle.is_blank(live)

    def ownership_conflicts(self, changes: Sequence[MemberChange]) -> Iterator[Consequence]:
        """Refusals for declared objects that exist and are not this stack's. A namespace may be shared."""
        for change in changes:
            for ref in map(Ref.of, change.new):
                live = change.live.get(ref)
                if live is None or ref.kind == NAMESPACE.kind or not self.is_foreign(live):
                    continue
                if label(live, OWNER):
                    yield refusal(str(ref), _ANOTHER_STACKS)
                elif not self.set.settings.adopts(change.key):
                    way_out = self.set.settings.if_exists or "set `adopt: true` to manage it as it is"
                    yield refusal(str(ref), f"exists already; {way_out}")

    def write(self, changes: Sequence[MemberChange]) -> None:
        """Apply the members that are declared. One that the cluster refuses does not stop its peers."""
        declared = sorted((change for change in changes if change.new), key=_rank)
        self.lifecycle.before_write(declared)
        for _, wave in groupby(declared, key=_rank):
            if refused := [each for each in concurrently(self._write_member, list(wave)) if each]:
                raise RefusalError(*refused)
        self.lifecycle.after_write(declared)

    def _write_member(self, change: MemberChange) -> Consequence | None:
        try:
            old = {Ref.of(obj): obj for obj in change.old}
            self.lifecycle.write(change, lambda obj, live: self.apply(obj, live, old=old.get(Ref.of(obj))))
        except ApiError as error:
            return refusal(change.key, scrub(str(error), self.set.secrets(change.key)))
        return None

    def apply(
        self, obj: Object, live: Object | None, *, old: Object | None = None, dry_run: bool = False
    ) -> Object:
        ref = Ref.of(obj)
        if self.patches and live is None:
            raise ApiError(404, f"{ref} does not exist, so it cannot be edited; check its name")
        if dig(live, "metadata", "deletionTimestamp"):
            raise ApiError(_CONFLICT, f"{ref} is being deleted; run again once it has gone")

        def attempt() -> Object:
            nonlocal live
            if live and not dry_run:
                live = self._prepare_removals(old or {}, self.outgoing(obj, live), live)
            outgoing = self.outgoing(obj, live)
            if live is None or not self.owns(live):
                # Another stack may be creating or adopting the same object at this moment.
                outgoing["metadata"]["resourceVersion"] = dig(
                    live, "metadata", "resourceVersion", default=_ABSENT
                )
            return self._despite_stale_caches(
                lambda: self.api.apply(outgoing, manager=self._manager(ref), dry_run=dry_run), not dry_run
            )

        def read_again(_: object) -> None:
            nonlocal live
            live = self.api.get(ref)
            if live and not self._is_shared(ref) and self.is_foreign(live) and label(live, OWNER):
                raise ApiError(_CONFLICT, f"{ref} {_ANOTHER_STACKS}")

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, ApiError) and e.status == _CONFLICT),
            before_sleep=read_again,
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            reraise=True,
        )(attempt)

    def _prepare_removals(self, old: Object, new: Object, live: Object) -> Object | None:
        ref = Ref.of(live)
        whole = self.lifecycle.removed_whole.get(ref.kind, ())
        update = prepared(self._manager(ref), old, new, live, whole)
        return self.api.update(update, manager=self._manager(ref)) if update else live

    def _despite_stale_caches(self, request: Callable[[], T], is_patient: bool = True) -> T:
        def may_pass(error: BaseException) -> bool:
            denials = self.lifecycle.stale_denials if is_patient and isinstance(error, ApiError) else ()
            return any(re.search(denial, str(error)) for denial in denials)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(may_pass),
            wait=tenacity.wait_exponential(0.1, max=2),
            stop=tenacity.stop_after_delay(self.api.patience),
            reraise=True,
        )(request)

    def _is_shared(self, ref: Ref) -> bool:
        """Several sets may write to one namespace or one patched object, and must not undo each other."""
        return self.patches or ref.kind == NAMESPACE.kind

    def _manager(self, ref: Ref) -> str:
        return self.set.owner.manager if self._is_shared(ref) else MANAGER

    def leave_old_name(self, changes: Sequence[MemberChange]) -> None:
        """After a rename, the fields that the old name holds could never be removed."""
        shared = [
            live
            for change in changes
            for ref, live in change.live.items()
            if self._is_shared(ref) and (change.new or (self.patches and not self.lifecycle.keeps(live)))
        ]
        concurrently(lambda live: self._relinquish(live, self.old.owner), shared)

    def outgoing(self, obj: Object, live: Object | None) -> Object:
        """The object as it is sent: marked as ours, and with creation-only fields as others left them."""
        obj = self.lifecycle.desired(obj, live)
        if "stringData" in obj and obj["kind"] == SECRET.kind:
            # The server would not track ownership of `stringData`, nor remove a key that left it.
            data = {key: encode(value) for key, value in obj["stringData"].items()}
            obj = merge({key: value for key, value in obj.items() if key != "stringData"}, {"data": data})
        metadata: dict[str, Any] = {}
        if self.patches:
            metadata["uid"] = dig(live, "metadata", "uid")
        elif obj["kind"] != NAMESPACE.kind or live is None or label(live, OWNER) in (*self.marks, RELEASED):
            metadata["labels"] = {OWNER: self.mark}
            if live and (is_adopted(live) or (self.is_foreign(live) and not self.set.settings.reclaim)):
                metadata["annotations"] = {ADOPTED: "true"}
        if live and (paths := self.lifecycle.created_only.get(obj["kind"])):
            obj = deepcopy(obj)
            for path in paths:
                _follow(obj, path, dig(live, *path))
        if live and obj["kind"] in self.lifecycle.created_only:
            # What was copied from the live object must not overwrite a controller's later write.
            metadata["resourceVersion"] = live["metadata"]["resourceVersion"]
        return merge(obj, {"metadata": metadata})

    def removals(self, changes: Sequence[MemberChange]) -> list[MemberChange]:
        """The removed members that will really be deleted: those that are ours, and were not adopted."""
        return [
            change
            for change in changes
            if not change.new and all(map(self._is_disposable, change.live.values()))
        ]

    def _is_disposable(self, live: Object) -> bool:
        if live["kind"] == NAMESPACE.kind or self.patches or self.is_blank(live):
            return True
        return self.owns(live) and not is_adopted(live) and Ref.of(live).identity not in self._claimed

    @cached_property
    def _claimed(self) -> dict[str, str]:
        """What the stack's other sets declare, with their marks. A hand-over that was reverted leaves it with us."""
        token = self.set.owner.token
        return {
            ref.identity: mark
            for ledger in Ledger.of_stack(self.api, token, confirmed=True)
            if (mark := Owner(token, ledger.name).mark) not in self.marks
            and not json.loads(ledger.settings).get("patch")
            for refs in ledger.members.values()
            for ref in refs
        }

    def _let_go(self, live: Object) -> None:
        ref = Ref.of(live)
        heir = self._claimed.get(ref.identity)
        self.api.patch(ref, {"metadata": {"labels": {OWNER: heir}}} if heir else release_patch(live))

    def remove(self, changes: Sequence[MemberChange], *, keep_all: bool = False) -> None:
        """Delete, or let go of, every object of ours that the changes no longer declare."""
        declared = {Ref.of(obj).identity for change in changes for obj in change.new}
        removed = [] if keep_all else self.removals(changes)
        self.lifecycle.before_delete([change for change in removed if change.live])
        deletable = {change.key for change in removed} | {change.key for change in changes if change.new}
        waves: dict[tuple[int, int], list[Object]] = {}
        kept = []
        for change in changes:
            for position, ref in enumerate(map(Ref.of, reversed(change.old))):
                live = change.live.get(ref)
                if live is None or ref.identity in declared or not self.owns(live):
                    continue
                if change.key in deletable and self._is_disposable(live) and not self.lifecycle.keeps(live):
                    waves.setdefault((-_rank(change), position), []).append(live)
                elif not self.patches:
                    kept.append(live)
        for order in sorted(waves):
            self._delete(waves[order])
        concurrently(self._let_go, kept)

    def _delete(self, objects: Sequence[Object]) -> None:
        if self.patches:
            concurrently(lambda live: self._relinquish(live, self.set.owner), objects)
            return

        def delete(obj: Object) -> bool:
            return self._despite_stale_caches(
                lambda: self.api.delete(Ref.of(obj), uid=obj["metadata"]["uid"])
            )

        lingers = concurrently(delete, objects)
        left = {Ref.of(obj): obj for obj, stays in zip(objects, lingers, strict=True) if stays}

        def gone() -> None:
            nonlocal left
            left = fetch(self.api, left)
            if left := {ref: obj for ref, obj in left.items() if not self.lifecycle.is_as_good_as_gone(obj)}:
                reasons = [f"{ref}: {self.lifecycle.deleting(obj)}" for ref, obj in left.items()]
                raise Pending("\n".join([f"{len(left)} left", *reasons]))

        until(f"the removal of {self.set.owner.set_name}", self.set.settings.timeout, gone)

    def _relinquish(self, live: Object, owner: Owner) -> None:
        ref = Ref.of(live)
        empty = merge(ref.type.new(ref.name, ref.namespace), {"metadata": {"uid": live["metadata"]["uid"]}})
        self.api.apply(empty, manager=owner.manager)


def _rank(change: MemberChange) -> int:
    kind = (change.new or change.old)[-1]["kind"]
    return 0 if kind in _FIRST else 1 if kind in _SECOND else 2


def _follow(obj: Object, path: Sequence[str], value: Any) -> None:
    """Give a field that `obj` declares the live value, or drop it where there is none."""
    parent = dig(obj, *path[:-1], default={})
    if value is None:
        parent.pop(path[-1], None)
    elif path[-1] in parent:
        parent[path[-1]] = value
