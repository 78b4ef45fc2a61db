"""The test that everything found must pass: adopting it changes no field of a live object."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pydantic import ValidationError

from metalfleet.base.consequence import abbreviate
from metalfleet.base.model import Model, problems_in
from metalfleet.kube.apply.drift import changed_values
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.apply.ownership import OWNER, RELEASED, Owner
from metalfleet.kube.objects import NAMESPACE, Kind, Object, Ref, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

M = TypeVar("M", bound=Model)
Data = dict[str, Any]
"""Settings, as a stack file has them."""
_SECRET_URL = re.compile(r"https?://[^/\s]*@|://[^/\s]*:[^/\s]*@|https?://\S*\?", re.IGNORECASE)


def has_secret_url(value: Any) -> bool:
    """Whether a URL in it has a login, or a query, which is where a signed URL has its signature."""
    if isinstance(value, Mapping | list):
        return any(map(has_secret_url, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and bool(_SECRET_URL.search(value))


class Remark(NamedTuple):
    cluster: str
    subject: str
    text: str
    """Alike for every subject. It names fields, and never quotes a value."""


@dataclass
class Survey:
    """Of one cluster."""

    name: str
    api: "Api"
    with_changes: bool = False
    """Also take what adoption would change."""
    left: list[Remark] = field(default_factory=list)
    """What is not in the settings."""
    notes: list[Remark] = field(default_factory=list)
    """About what is."""
    _listed: dict[Kind, dict[Ref, Object]] = field(default_factory=dict)

    def _by_ref(self, kind: Kind) -> dict[Ref, Object]:
        if kind not in self._listed:
            self._listed[kind] = {Ref.of(each): each for each in self.api.list(kind)}
        return self._listed[kind]

    def all(self, kind: Kind) -> list[Object]:
        """Less those that are being deleted."""
        return [
            each for each in self._by_ref(kind).values() if not dig(each, "metadata", "deletionTimestamp")
        ]

    def leave(self, subject: Object | str, reason: str) -> None:
        self.left.append(Remark(self.name, _named(subject), reason))

    def leave_all(self, kind: Kind, reason: str) -> None:
        for each in self.api.list(kind, metadata_only=True):
            self.leave(each, reason)

    def note(self, subject: Object | str, text: str) -> None:
        self.notes.append(Remark(self.name, _named(subject), text))

    def valid(self, subject: Object, model: type[M], data: Data) -> M | None:
        if label(subject, OWNER) not in (None, RELEASED):
            self.leave(subject, "belongs to a stack; if its state is lost, use `metalfleet reclaim`")
            return None
        if has_secret_url(data):
            self.leave(subject, "has a URL with a login or a query, which may be a secret; add it by hand")
            return None
        try:
            return model.model_validate(data, context={"base": Path()})
        except ValidationError as error:
            # A message may quote the value, which could be a URL with a login.
            paths = sorted({each.path or "its settings" for each in problems_in(error)})
            self.leave(subject, f"has what the stack file does not accept in {abbreviate(paths, 5)}")
            return None

    def adopts(
        self,
        subject: Object,
        model: type[M],
        data: Data,
        build: Callable[[M], Iterable[Object]],
        lifecycle: type[SetLifecycle] = SetLifecycle,
    ) -> bool:
        """Whether the settings are valid, and give the objects as they are. If not, the subject is left."""
        args = self.valid(subject, model, data)
        return args is not None and self.matches(subject, build(args), lifecycle)

    def matches(
        self,
        subject: Object,
        objects: Iterable[Object],
        lifecycle: type[SetLifecycle] = SetLifecycle,
        **settings: Any,
    ) -> bool:
        """:param settings: Those that the lifecycle needs to say what it would send."""
        rules = lifecycle(lifecycle.settings_type().model_construct(**settings), self.api, Owner("", ""))  # type: ignore[arg-type]
        paths: list[str] = []
        for obj in json.loads(json.dumps([*objects])):  # As a set would get them: with lists for tuples.
            if (live := self._by_ref(Ref.of(obj).type).get(Ref.of(obj))) is not None:
                kept = {".".join(path) for path in rules.created_only.get(obj["kind"], ())}
                paths += [path for path in _changes(rules.desired(obj, live), live) if path not in kept]
            elif obj["kind"] != NAMESPACE.kind:
                self.leave(subject, f"metalfleet would give its {obj['kind']} another name")
                return False
        if paths and self.with_changes:
            self.note(subject, f"adopting it changes {abbreviate(paths, 5)}")
        elif paths:
            self.leave(subject, f"adopting it would change {abbreviate(paths, 5)}; --with-changes takes it")
        return self.with_changes or not paths


def _changes(wanted: Object, live: Object) -> list[str]:
    """An added label or annotation is a mark, and a zero value is the same as none."""
    return [
        path
        for path, ours, theirs in changed_values(wanted, live)
        if (ours or theirs) and not (path.startswith("metadata.") and theirs is None)
    ]


def _named(subject: Object | str) -> str:
    return subject if isinstance(subject, str) else str(Ref.of(subject))


def name_of(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def filled(fields: Mapping[str, Any]) -> Data:
    """Without what is absent or empty. False and 0 stay."""
    return {key: value for key, value in fields.items() if value not in (None, "", {}, [])}


def picked(fields: Mapping[str, Any] | None, keys: str) -> Data:
    return filled({key: (fields or {}).get(key) for key in keys.split()})


def users_labels(obj: Object, *domains: str) -> dict[str, str]:
    """Without metalfleet's, and those of controllers in these domains."""
    labels: dict[str, str] = dig(obj, "metadata", "labels", default={})
    return {
        key: value
        for key, value in labels.items()
        if not ("/" in key and key.partition("/")[0].endswith(("metalfleet.io", *domains)))
    }
