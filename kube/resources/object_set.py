"""One Pulumi resource for many objects of one sort.

A self-managed backend rewrites its whole state around every resource, so one resource per host costs time
quadratic in the fleet.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pulumi
from pulumi import dynamic
from pydantic import SecretStr

from metalfleet.base import certificates
from metalfleet.base.consequence import Consequence, Level, RefusalError, abbreviate, refusal
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.ledger import Ledger, confirm
from metalfleet.kube.apply.lifecycle import Removal, SetLifecycle, SetSettings
from metalfleet.kube.apply.packed import Described
from metalfleet.kube.apply.pages import members_in, paged
from metalfleet.kube.apply.readiness import settle
from metalfleet.kube.apply.rollout import Rollout, waves_offline
from metalfleet.kube.apply.set_removal import SetRemoval, judged_offline
from metalfleet.kube.apply.set_state import Inputs, SetState, changes, judge, refs, rotated, unfinished
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.ids import id_of
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import NAMESPACE, SECRET, Object, Ref
from metalfleet.kube.resources import reclaiming, sites
from metalfleet.kube.resources.packing import pack, secret_payload
from metalfleet.kube.resources.provider import FAILURE, MAY_FAIL, BaseProvider, Resource, resumed
from metalfleet.kube.resources.reclaiming import Declared, Reclaim
from metalfleet.kube.resources.state import ResourceRecord

if TYPE_CHECKING:
    from metalfleet.kube.apply.set_update import SetUpdate
    from metalfleet.kube.client.api import Api

NOT_ALL_DECLARED = "?"
"""In place of what the other sets declare, when the program has not run to its end."""
_MOST_RESUMED = 50
"""A set that was resumed more often is applied again by a reclaim, which takes longer and changes nothing."""


class ObjectSet(Resource, name="ObjectSet", provider="metalfleet.kube.object_set:ObjectSetProvider"):
    """Declare one with `Cluster.objects`."""

    applied: pulumi.Output[str]
    """Changes whenever the set is written: a trigger for a Wait."""
    failure: pulumi.Output[str | None]
    """Only of one that was given `held_if`."""
    extra_dependencies: Sequence[pulumi.Resource] = ()

    def __init__(
        self,
        name: str,
        members: Mapping[str, Sequence[Object]],
        lifecycle: type[SetLifecycle],
        settings: SetSettings,
        inputs: Inputs,
        opts: pulumi.ResourceOptions,
    ) -> None:
        packed = {key: pack([concealed(obj) for obj in objects]) for key, objects in members.items()}
        inputs = {
            **inputs,
            "name": name,
            "rules": id_of(lifecycle),
            "settings": json.dumps(settings.saved(), sort_keys=True),
            "members": paged({key: public for key, (public, _) in packed.items()}),
            "secrets": secret_payload({key: hidden for key, (_, hidden) in packed.items()}),
            "applied": None,
        }
        super().__init__(name, inputs, opts)


def concealed(obj: Object) -> Object:
    """A Secret's content is secret, however it was given."""
    if obj["kind"] != SECRET.kind:
        return obj
    return obj | {
        part: {key: _hidden(value) for key, value in obj[part].items()}
        for part in ("data", "stringData")
        if isinstance(obj.get(part), Mapping)
    }


def _hidden(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return Described(value, shown) if (shown := certificates.summary(value)) else SecretStr(value)


class ObjectSetProvider(BaseProvider):
    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        elsewhere = news.pop("declaredByOtherSets", None)
        down = sites.why_down(news.get(sites.NEEDS))
        if down and not members_in(olds).items() <= members_in(news).items():
            news = news | {"members": paged(members_in(news) | members_in(olds)), sites.DEFERRED: down}
        old, new = SetState(olds), SetState(news)
        # The secret half is one value, so counters name the members whose part of it changed.
        counters = {key: int(n) for key, n in olds.get("secretChanges", {}).items() if key in new.members}
        if new.hidden is not None:
            counters |= {key: counters.get(key, 0) + 1 for key in rotated(old, new)}
        ledger = Ledger.read(api, old.owner) if api and olds else None
        if api and olds and old.owner.token != new.owner.token and ledger is None:
            reason = (
                "would move to another cluster and leave this one bare; "
                "put the cluster back, or remove it with one `up` and add it on the other with the next"
            )
            raise RefusalError(refusal(new.owner.set_name, reason))
        moved = olds.get("handedOver")
        if elsewhere and old.members != new.members:
            leaving = (key for key, member in old.members.items() if member != new.members.get(key))
            held = [ref for key in leaving for ref in refs(old.objects(key))]
            if elsewhere == NOT_ALL_DECLARED:
                _require_kept(held, new)
            moved = sorted({ref.identity for ref in held} & {*elsewhere.split("\n")})
        tries = {key: int(n) for key, n in olds.get("tries", {}).items() if key in new.members}
        if api and olds:
            again = new.lifecycle(api).to_try_again()
            tries |= {key: tries.get(key, 0) + 1 for key in again if key in new.members}
        extra = {"secretChanges": counters, "tries": tries, "handedOver": moved if elsewhere else None}
        news = {**news, **{key: value for key, value in extra.items() if value}}
        return resumed(olds, news, bool(api and olds) and unfinished(old, ledger))

    def read_ahead(self, inputs: Inputs, api: "Api") -> None:
        Ledger.read(api, SetState(inputs).owner)

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterable[Consequence]:
        old, new = SetState(olds), SetState(news)
        if api is None:
            found = judge(old, new, changes(old, new, None, None), None)
            found += (
                waves_offline(new.settings.rollout, [(old, new)])
                if olds and news and not new.lifecycle(None).is_rolled_apart
                else ()
            )
            if olds and news and olds["cluster"] != news["cluster"]:
                effect = f"hands its objects to {news['cluster']}, which `up` refuses unless that is the same cluster"
                found.append(Consequence(Level.DISRUPTIVE, effect, f"cluster {olds['cluster']}"))
            return found
        from metalfleet.kube.apply.adoption import report_repairs

        update = _update(api, old, new)
        if conflicts := update.conflicts():
            return conflicts
        found = update.consequences()
        report_repairs(update.writer, [*update.written.values()])
        return found if update.lifecycle.is_rolled_apart else [*found, *_rollout(update).consequences()]

    def listed(self, news: Inputs, api: "Api | None") -> Declared:
        new = SetState(news)
        held = (ref for key in (() if new.settings.patch else new.members) for ref in refs(new.objects(key)))
        return Declared(
            sets={news["name"]: sorted(new.members)},
            objects={ref.identity for ref in held if ref.kind != NAMESPACE.kind},
        )

    def reclaimed(
        self, news: Inputs, api: "Api | None", reclaim: Reclaim
    ) -> tuple[Inputs, Iterable[Consequence]]:
        """A set that its ledger vouches for is not written, and its hand edits are noted as by a refresh."""
        from metalfleet.kube.apply.drift import drift

        news = self.prepare({}, news, api)
        if api is None:
            return news, ()
        new, name = SetState(news), news["name"]
        ledger = Ledger.read(api, new.owner) if new.owner.token else None
        if ledger and (same := _as_in(ledger, news)):
            return same | ({"drift": found} if (found := drift(api, SetState(same))) else {}), ()
        if ledger and (lacking := sorted(ledger.members.keys() - new.members.keys())):
            reason = f"has {abbreviate(lacking)}, which the stack file lacks; put that back, and remove it afterwards"
            return news, [refusal(name, reason)]
        if ledger is None and new.lifecycle(None).is_rolled_apart:
            reason = (
                "was not this stack's, and a reclaim builds no cluster; take it out, and add it afterwards"
            )
            return news, [refusal(key, reason) for key in new.members]
        effect = (
            "differs from what was last applied, and is applied"
            if ledger
            else "was never applied, and is now"
        )
        is_told = new.members and (new.hidden is not None or not ledger)
        return news, [
            *self.consequences({}, news, api),
            *[Consequence(Level.NOTICE, effect, name)] * bool(is_told),
        ]

    def removal(self, resource: ResourceRecord, api: "Api | None", declared: Collection[str]) -> Removal:
        state = SetState(resource.inputs)
        return SetRemoval(api, state).judged(declared) if api else judged_offline(state, declared)

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        update = _update(writing_client(news), SetState(olds), SetState(news))
        if reclaiming.current() and not olds and update.ledger and _as_in(update.ledger, news):
            confirm(update.api, update.new.owner)
            return {"applied": uuid4().hex[:8]}
        refuse(update.conflicts())
        settings = update.new.settings
        if update.lifecycle.is_rolled_apart or not (rollout := _rollout(update)).is_needed:
            update.record()
            awaited, before = [*update.written], update.write(update.written)
        else:
            awaited, before = rollout.run(), rollout.before
        if (olds or MAY_FAIL in news) and not settings.no_wait:
            # A failed create saves nothing, so the first wait is a resource of its own.
            settle(update.lifecycle, news["name"], {key: update.members[key] for key in awaited}, before)
        update.finish()
        return {"applied": uuid4().hex[:8]}

    def mark_unfinished(self, news: Inputs) -> None:
        api, owner = writing_client(news), SetState(news).owner
        if ledger := Ledger.read(api, owner):
            ledger._replace(digest="").write(api, owner)
            confirm(api, owner)

    def remove(self, id_: str, props: Inputs) -> None:
        SetRemoval(writing_client(props), SetState(props)).remove()

    def observe(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        from metalfleet.kube.apply.drift import drift

        props = {key: value for key, value in props.items() if key != "drift"}
        if found := drift(self.reading_client(props), SetState(props)):
            # The program declares no `drift`, so the next `up` sees a difference and repairs these members.
            props["drift"] = found
        return dynamic.ReadResult(
            id_, props, {k: v for k, v in props.items() if k not in ("applied", FAILURE)}
        )


def _require_kept(held: Sequence[Ref], new: SetState) -> None:
    kept = {ref.identity for key in new.members for ref in refs(new.objects(key))}
    if lost := [str(ref) for ref in held if ref.identity not in kept]:
        reason = (
            f"loses {abbreviate(lost)}, and the program has not run to its end, where another set may declare that. "
            "Mend the program's error; or make its blocking look-ups before the first component, "
            "or use their `_output` form"
        )
        raise RefusalError(refusal(new.owner.set_name, reason))


def _as_in(ledger: Ledger, news: Inputs) -> Inputs | None:
    """The inputs with the count of resumed runs that the lost state had, if they are what the ledger was last told."""
    if ledger.rolling or SetState(news).hidden is None:
        return None
    candidates = (resumed({"resumed": count}, news, False) for count in range(_MOST_RESUMED))
    return next((each for each in candidates if SetState(each).digest == ledger.digest), None)


def _update(api: "Api", old: SetState, new: SetState) -> "SetUpdate":
    from metalfleet.kube.apply.set_update import SetUpdate, ledger_of

    return SetUpdate(api, old, new, ledger_of(api, old, new))


def _rollout(update: "SetUpdate") -> Rollout:
    name, settings = update.new.owner.set_name, update.new.settings
    return Rollout(
        name,
        settings.rollout,
        [update],
        settings.timeout,
        tolerate=settings.tolerate,
        awaits_last=not settings.no_wait,
    )


class OwnedSet(Settings):
    owner: Any
    set: str
    awaits_sites: bool = True


def set_is_ready(api: "Api", params: OwnedSet) -> None:
    """The probe of the Wait that follows a set's creation."""
    state = SetState({"owner": params.owner, "name": params.set})
    if ledger := Ledger.read(api, state.owner):
        settle(
            SetState.from_ledger(ledger, state.owner.token).lifecycle(api),
            ledger.name,
            ledger.members,
            awaits_sites=params.awaits_sites,
        )
