"""The chart values in a Hub or a Spoke: what upstream makes of an edit, and whether it has applied it.

Neither status has an `observedGeneration`. Each has a hash of the values that were last applied, which only the
controller can compute. So before an edit, the object gets a note of that hash and of the values that it stands for.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.model import join_path
from metalfleet.components.common.fields import leaves
from metalfleet.components.ocm_fleet.fields import enabled_hub_gates
from metalfleet.components.ocm_fleet.kinds import HUB, SPOKE
from metalfleet.kube.objects import Object, Ref, annotation, dig, is_true, without_zeros

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_NOTE = "metalfleet.io/applied-values"
_PARTS = {HUB.kind: "clusterManager", SPOKE.kind: "klusterlet"}
_ALWAYS_RENDERED = ("replicaCount", "images.overrides.", "images.imagePullPolicy")
"""The charts have a default for these, which overwrites what was there."""


def values_of(obj: Object | None) -> Object:
    return dict(dig(obj, "spec", _PARTS[obj["kind"]], "values", default={})) if obj else {}


def _digest(obj: Object, *, amounts: bool = False) -> str:
    """Upstream's hash leaves out the `amounts` of requests and limits."""
    values = without_zeros(values_of(obj), keys_only=() if amounts else ("requests", "limits"))
    gates = enabled_hub_gates(dig(obj, "spec", "clusterManager", "featureGates", default=""))
    text = json.dumps([values, gates], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _hashes(live: Object) -> tuple[str, str, str]:
    """Upstream's present hash, the one in the note, and the digest in the note."""
    noted, _, digest = (annotation(live, _NOTE) or "").partition(" ")
    return dig(live, "status", f"{_PARTS[live['kind']]}Hash", default=""), noted, digest


def note_applied(api: "Api", new: Object, live: Object) -> Object | None:
    """The live object, with the note. One whose last pass failed needs none, as only a whole pass mends it."""
    present, noted, _ = _hashes(live)
    # A Spoke's phase can be put right by the hub alone, without the agent that applies the values.
    has_passed = dig(live, "status", "phase") == "Running" or is_true(live, "KlusterletSynced")
    if present in ("", noted) or not has_passed or _digest(new) == _digest(live):
        return live
    return api.patch(Ref.of(live), {"metadata": {"annotations": {_NOTE: f"{present} {_digest(live)}"}}})


def unapplied(live: Object) -> str | None:
    present, noted, digest = _hashes(live)
    if noted and noted == present and digest != _digest(live):
        return (
            f"the controller has not applied its new values; to stop waiting, delete its annotation {_NOTE}"
        )
    return None


def own_values(obj: Object | None, pins: Mapping[str, str]) -> dict[str, Any]:
    """By path, those that the settings give. An item of a list counts as part of the list."""
    return {
        join_path(path): value
        for path, value in leaves(without_zeros(values_of(obj)))
        if path[:2] != ("images", "overrides") or value != pins.get(str(path[-1]))
    }


def lost_edits(subject: str, old: Object, new: Object) -> Iterator[Consequence]:
    """clusteradm patches what the values render over what is there, and removes nothing."""
    was, now = (
        {join_path(path).partition("[")[0] for path, _ in leaves(values_of(each))} for each in (old, new)
    )
    was &= {path.partition("[")[0] for path in own_values(old, {})}
    if dropped := sorted(path for path in was - now if not path.startswith(_ALWAYS_RENDERED)):
        where = "the ClusterManager" if new["kind"] == HUB.kind else "the spoke's Klusterlet"
        yield Consequence(
            Level.DISRUPTIVE,
            f"keeps what its values {abbreviate(dropped, 10)} have set, as upstream removes nothing; give each the "
            f"value that you want, or afterwards take it off {where} or its operator by hand",
            subject,
        )
    if _digest(old) == _digest(new) and _digest(old, amounts=True) != _digest(new, amounts=True):
        way_out = "change another of its values in the same `up`"
        yield refusal(subject, f"upstream does not notice new amounts of requests or limits alone; {way_out}")
