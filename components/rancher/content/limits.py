"""The quota and container defaults of a project's namespaces.

Rancher stamps a namespace with its project's values once, as annotations, and from then on the stamp wins. So the
stamps are written too. See Rancher's pkg/controllers/managementuser/resourcequota.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.components.common.quantities import amount
from metalfleet.components.rancher.content.project_args import ProjectArgs
from metalfleet.components.rancher.kinds import PROJECT_ID
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import NAMESPACE, Kind, Object, Ref, annotation, dig
from metalfleet.kube.resources.hook import HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

QUOTA, DEFAULTS = "field.cattle.io/resourceQuota", "field.cattle.io/containerDefaultResourceLimit"
LOWERED = "metalfleet.io/quota-before"
"""Annotation: the stamp that `LowerQuotasHook` replaced, until the run has finished or is reverted."""
TIGHTER = "has a tighter quota; new pods beyond it are refused"
NEW_DEFAULT = "a new pod that sets no limit of its own gets the default, and is refused if it requests more"
_RANCHERS = "resourcequota.management.cattle.io/default-resource-quota=true"
Limit = Mapping[str, str]


class Limits(Settings):
    """Those of one project."""

    name: str
    namespaces: list[str]
    total: dict[str, str]
    quota: dict[str, str]
    defaults: dict[str, str]
    is_adopted: bool
    """It may then limit more than the stack says."""

    def stamps(self) -> dict[str, str]:
        stamps = {QUOTA: self.quota, DEFAULTS: self.defaults}
        return {key: stamped(key, limit) for key, limit in stamps.items() if limit}


def limits_of(projects: Sequence[ProjectArgs], cluster_id: str) -> dict[str, Limits]:
    """By Rancher's id."""
    return {
        f"{cluster_id}:{each.object_name}": Limits(
            name=f"{each.cluster}/{each.name}",
            namespaces=[*each.namespaces],
            total={**each.quota},
            quota={**each.namespace_quota},
            defaults={**each.container_defaults},
            is_adopted=each.id is not None,
        )
        for each in projects
    }


def stamped(key: str, limit: Limit) -> str:
    return json.dumps({"limit": limit} if key == QUOTA else limit, sort_keys=True, separators=(",", ":"))


def stamp(namespace: Object | None, key: str) -> dict[str, Any]:
    """Empty if there is none that Rancher could read."""
    try:
        found = json.loads(annotation(namespace, key) or "null")
    except ValueError:
        return {}
    limit = found if key == DEFAULTS else dig(found, "limit")
    return limit if isinstance(limit, dict) else {}


def is_tighter(was: Limit, now: Limit) -> bool:
    return any(key not in was or amount(value) < amount(was[key]) for key, value in now.items())


def _amounts(limit: Limit) -> dict[str, Decimal]:
    """By names on which Rancher's spelling and Kubernetes' agree."""
    return {re.sub(r"\W", "", key).lower(): amount(value) for key, value in limit.items()}


def _in_force(api: "Api", namespace: str, key: str) -> dict[str, Decimal]:
    kind = Kind("v1", "ResourceQuota" if key == QUOTA else "LimitRange")
    for found in api.list(kind, namespace, labels=_RANCHERS):
        if key == QUOTA:
            return _amounts(dig(found, "spec", "hard", default={}))
        for item in dig(found, "spec", "limits", default=[]):
            fields = {"limits": item.get("default", {}), "requests": item.get("defaultRequest", {})}
            return _amounts(
                {f"{part}{name}": value for part in fields for name, value in fields[part].items()}
            )
    return {}


def lacking(api: "Api", namespace: Object, limits: Limits) -> str | None:
    """What Rancher has yet to put in force there."""
    # Kubernetes fills in a default request from the limit.
    implied = {key.replace("limits", "requests"): value for key, value in limits.defaults.items()}
    for key, declared, what in (
        (QUOTA, limits.quota, "quota"),
        (DEFAULTS, implied | limits.defaults, "container defaults"),
    ):
        if not declared and (limits.is_adopted or annotation(namespace, key)):
            continue  # They are somebody else's.
        wanted, actual = _amounts(declared), _in_force(api, namespace["metadata"]["name"], key)
        if limits.is_adopted:
            wanted = {
                name: wanted[name] for name in _amounts(limits.quota if key == QUOTA else limits.defaults)
            }
            actual = {name: actual[name] for name in wanted.keys() & actual.keys()}
        if wanted != actual:
            return what
    return None


class Quotas(Settings):
    projects: dict[str, Limits]

    def shown(self) -> dict[str, Any]:
        """The projects and namespaces show the same."""
        return {}


class LowerQuotasHook(HookLifecycle):
    """Rancher's webhook lets no quota go below what its namespaces hold, so they shrink before their project."""

    settings: Quotas

    def on_apply(self) -> list[str]:
        return ["lowers the quota of each listed namespace that holds more than its `namespaceQuota`"]

    def _namespaces(self) -> Iterator[tuple[Object, Limits]]:
        for each in self.api.list(NAMESPACE, metadata_only=True):
            limits = self.settings.projects.get(annotation(each, PROJECT_ID))
            if limits and "deletionTimestamp" not in each["metadata"]:
                yield each, limits

    def _listed(self) -> Iterator[tuple[Object, Limits, dict[str, Any]]]:
        """Each with the stamp that it is to have for now."""
        for each, limits in self._namespaces():
            if each["metadata"]["name"] in limits.namespaces and (held := stamp(each, QUOTA)):
                held |= stamp(each, LOWERED)
                lower = {
                    key: min(held[key], limits.quota[key], key=amount) for key in limits.quota if key in held
                }
                yield each, limits, held | lower

    def assess(self, change: Change[Quotas]) -> Iterator[Consequence]:
        if not (self.online and change.new):
            return
        unlisted: dict[str, list[Object]] = {}
        for each, limits in self._namespaces():
            if each["metadata"]["name"] not in limits.namespaces:
                unlisted.setdefault(limits.name, []).append(each)
        for limits in self.settings.projects.values():
            yield from _overdrawn(limits, unlisted.get(limits.name, []))
        for each, limits, wanted in self._listed():
            if is_tighter(stamp(each, QUOTA), {key: wanted[key] for key in limits.quota if key in wanted}):
                subject = f"namespace {limits.name.partition('/')[0]}/{each['metadata']['name']}"
                yield Consequence(Level.DISRUPTIVE, TIGHTER, subject)

    def verify(self) -> None:
        if any(
            annotation(each, LOWERED) and wanted != stamp(each, QUOTA) for each, _, wanted in self._listed()
        ):
            raise Pending("a run that did not finish has lowered a quota")

    def apply(self) -> None:
        waiting = []
        for each, limits, wanted in self._listed():
            if wanted != stamp(each, QUOTA):
                before = annotation(each, LOWERED) or annotation(each, QUOTA)
                marks = {
                    QUOTA: stamped(QUOTA, wanted),
                    LOWERED: None if wanted == stamp(each, LOWERED) else before,
                }
                self.api.patch(Ref.of(each), {"metadata": {"annotations": marks}})
            actual = _in_force(self.api, each["metadata"]["name"], QUOTA)
            ceiling = _amounts({key: value for key, value in limits.quota.items() if key in wanted})
            if any(actual.get(key, 0) > value for key, value in ceiling.items()):
                waiting.append(each["metadata"]["name"])
        if waiting:
            raise Pending(f"Rancher has not lowered the quota of {abbreviate(waiting)}")


def _overdrawn(limits: Limits, unlisted: Sequence[Object]) -> Iterator[Consequence]:
    holders = {each["metadata"]["name"]: held for each in unlisted if (held := stamp(each, QUOTA))}
    for key, total in limits.total.items():
        theirs = sum(amount(held.get(key, "0")) for held in holders.values())
        if theirs + len(limits.namespaces) * amount(limits.quota[key]) > amount(total):
            yield refusal(
                f"project {limits.name}",
                f"`quota.{key}` is {total}, but its namespaces would hold more, counting {abbreviate([*holders])}; "
                "raise it, or first lower those in Rancher or take them out of the project with an `up` of their own",
            )
