"""Rolls the edits of several ObjectSets together, where each member has a set of its own.

It comes before the sets and writes their edits for them. Each set then finds its edit made, and Pulumi saves it.
If the rollout stops, Pulumi has saved none, and the ledgers show which were written.
"""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pulumi
from pulumi.resource import DependencyResource

from metalfleet.base.computed import sources_in
from metalfleet.base.consequence import Consequence, RefusalError, lines, refusal
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.packed import secrets_in
from metalfleet.kube.apply.pages import members_in
from metalfleet.kube.apply.rollout import Rollout, waves_offline
from metalfleet.kube.apply.set_state import Inputs, SetState, changes
from metalfleet.kube.apply.waves import RolloutPolicy
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.resources.component import options
from metalfleet.kube.resources.computed import filled_inputs
from metalfleet.kube.resources.declared import end_of_declarations
from metalfleet.kube.resources.engine import saved_resources
from metalfleet.kube.resources.provider import BaseProvider, Resource, resumed
from metalfleet.kube.resources.state import OBJECT_SET

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_WRITTEN_AHEAD = "written ahead: "
"""Starts a ledger's digest until its set has been applied as well."""
_PUBLIC = ("name", "rules", "settings", "members")


class SetRollout(Resource, name="Rollout", provider="metalfleet.kube.object_set:RolloutProvider"):
    """Declare one with `Cluster.rollout`, and give it to `Cluster.objects`."""

    def __init__(self, name: str, policy: RolloutPolicy, inputs: Inputs, parent: pulumi.Resource) -> None:
        self.enlisted: list[Inputs] = []
        self._is_complete = False
        self.after: list[pulumi.Resource | None] = []

        async def declared() -> str:
            await end_of_declarations()
            self._is_complete = True
            sets = [{key: each[key] for key in _PUBLIC} for each in self.enlisted]
            if sources_in(sets):
                return json.dumps(await pulumi.Output.from_input([*map(filled_inputs, sets)]).future())
            return json.dumps(sets)

        def public(text: str) -> str:
            return base64.b64encode(zlib.compress(text.encode())).decode()

        def secrets(_: str) -> Any:
            halves = pulumi.Output.all(**{each["name"]: each["secrets"] for each in self.enlisted})
            return halves.apply(lambda found: json.dumps(found, sort_keys=True))

        def dependencies(_: str) -> Any:
            return pulumi.Output.from_input(options(None, [*dict.fromkeys(self.after)]).depends_on)

        late: pulumi.Output[str] = pulumi.Output.from_input(declared())
        inputs = inputs | {
            "policy": json.dumps(policy.saved(), sort_keys=True),
            "sets": late.apply(public),
            "secrets": pulumi.Output.secret(late.apply(secrets)),
        }
        after = pulumi.ResourceOptions(depends_on=late.apply(dependencies))
        super().__init__(name, inputs, options(parent, (), after))
        self._applied = {
            key for each in saved_resources() if each.type == OBJECT_SET for key in members_in(each.inputs)
        }

    def enlist(self, inputs: Inputs) -> None:
        if self._is_complete:
            raise Failure(
                f"{inputs['name']} is declared too late to take its turn in a rollout. Declare it outside any "
                "`apply`, and make blocking look-ups before the first component, or use their `_output` form"
            )
        self.enlisted.append(inputs)

    def ahead_of(self, members: Iterable[str]) -> pulumi.ResourceOptions:
        """The options of a set. One that the state shows to be new need not wait for the last wave."""
        is_new = self._applied and self._applied.isdisjoint(members)
        return pulumi.ResourceOptions(depends_on=None if is_new else self._by_urn)

    @cached_property
    def _by_urn(self) -> pulumi.Output[list[pulumi.Resource]]:
        """Given the resource itself, the SDK would walk all its dependencies for each set, which is quadratic."""

        async def stand_in() -> list[pulumi.Resource]:
            return [DependencyResource(urn)] if (urn := await self.urn.future()) else []

        return pulumi.Output.from_input(stand_in())


_Members = tuple[str, ...]
"""Tells a set from the others. Unlike its name, it outlasts a rename of the component."""


def _sets(inputs: Inputs) -> dict[_Members, SetState]:
    listed = json.loads(zlib.decompress(base64.b64decode(inputs["sets"]))) if inputs else ()
    halves: dict[str, Any] = secrets_in(inputs.get("secrets")) or {}
    return {
        tuple(members_in(each)): SetState(
            each | {"owner": inputs.get("owner"), "secrets": halves.get(each["name"])}
        )
        for each in listed
    }


def _policy(inputs: Inputs) -> RolloutPolicy:
    return RolloutPolicy.model_validate(json.loads(inputs["policy"]))


def _ledgers(api: "Api", inputs: Inputs) -> dict[_Members, Ledger]:
    token = inputs.get("owner")
    return {
        tuple(each.members): each
        for each in (Ledger.of_stack(api, token, confirmed=True) if isinstance(token, str) else ())
    }


class RolloutProvider(BaseProvider):
    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        ledgers = _ledgers(api, news) if api and olds else {}
        stopped = any(
            ledgers[key].digest.startswith(_WRITTEN_AHEAD) for key in ledgers.keys() & _sets(news).keys()
        )
        return resumed(olds, news, stopped)

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterable[Consequence]:
        """Each set says what its own edit does."""
        if not news:
            return ()
        if api is None:
            return waves_offline(_policy(news), [*self._pairs(olds, news)])
        rollout, _ = self._rollout(olds, news, api)
        return rollout.consequences() if rollout else ()

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        rollout, found = self._rollout(olds, news, writing_client(news))
        if rollout and rollout.is_needed:
            refuse(found)
            # The sets will find nothing left to say.
            for line in lines(found):
                say(line)
            rollout.run()
        return {}

    def _pairs(self, olds: Inputs, news: Inputs) -> Iterator[tuple[SetState, SetState]]:
        """Each set that exists. For a rollout that is itself new, the state tells."""
        before = _sets(olds)
        if self.run and not olds:
            saved = (
                each.inputs
                for each in self.run.saved(OBJECT_SET)
                if each.inputs.get("owner") == news.get("owner")
            )
            before = {tuple(members_in(each)): SetState(each) for each in saved}
        return ((before[key], new) for key, new in _sets(news).items() if key in before)

    def _rollout(self, olds: Inputs, news: Inputs, api: "Api") -> tuple[Rollout | None, list[Consequence]]:
        """With the consequences of the edits."""
        from metalfleet.kube.apply.set_update import SetUpdate

        ledgers, updates, found = _ledgers(api, news), [], list[Consequence]()
        is_renamed = False
        for pair in self._pairs(olds, news):
            if ledger := ledgers.get(tuple(pair[1].members)):
                is_renamed |= ledger.name != pair[1].owner.set_name
                old, new = (SetState(each.inputs | {"name": ledger.name}) for each in pair)
                update = SetUpdate(api, old, new, ledger, digest := _WRITTEN_AHEAD + new.digest)
                was_written = ledger.digest.startswith(_WRITTEN_AHEAD)
                is_due = ledger.digest != digest if was_written else bool(changes(old, new, None, None))
                if is_due or ledger.rolling:
                    found += update.conflicts() or update.consequences()
                else:
                    update.changes = []
                updates.append(update)
        if not any(each.changes for each in updates):
            return None, []
        rollout = Rollout(news["what"], _policy(news), updates, int(news["timeout"]))
        if is_renamed and rollout.is_needed:
            # If it stopped, Pulumi would have renamed the component, and would take its sets for new ones.
            reason = "cannot go in waves during a rename; rename with one `up`, and edit them with another"
            raise RefusalError(refusal(news["what"], reason))
        return rollout, found
