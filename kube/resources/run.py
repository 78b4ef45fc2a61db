"""What the provider process remembers of the one Pulumi command that it serves."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, lines
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.set_state import REPLACEMENT, Inputs
from metalfleet.kube.client.connection import client
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.engine import Engine, decrypted, running_engine
from metalfleet.kube.resources.state import IDENTITY, OURS, PRECHECK, RELEASE, ResourceRecord

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

DECLARED_AS = "declaredAs"
"""An input that is not saved: the stack's name, a space, and the resource's address."""


class Run:
    def __init__(self) -> None:
        self.verified: set[tuple[Api, str]] = set()
        """The clients that were seen to lead to the cluster with that uid."""
        self.cluster_names: dict[object, str] = {}
        """By uid, the clusters that have been declared."""
        self._stack: str | None = None
        self._checked: dict[str, Inputs] = {}
        self._replaced: dict[str, ResourceRecord] = {}
        self._lock = threading.RLock()
        self._refusal: str | None = None
        self._abandoned: set[str] = set()
        self._outages: dict[str, str] | None = None
        self._said: set[str] = set()
        self._reads_ahead = False

    @cached_property
    def engine(self) -> Engine:
        if (engine := running_engine()) is None:
            raise Failure("cannot find the `pulumi` command among this provider's parent processes")
        return engine

    @cached_property
    def before(self) -> dict[str, ResourceRecord]:
        """The state by address, without secrets, as it was when first asked for."""
        return {each.address: each for each in self.engine.state(self._stack) if not each.superseded}

    @cached_property
    def _state(self) -> list[ResourceRecord]:
        return self.engine.state(self._stack, secrets=True)

    def saved(self, type_: str) -> list[ResourceRecord]:
        """The state's resources of that type, with their secrets."""
        with self._lock:
            return [each for each in self._state if each.type == type_ and not each.superseded]

    def read_ahead(self) -> None:
        """For a preview. Pulumi checks one resource at a time, so each site would add its round trips to the rest."""
        if not self._reads_ahead:
            from metalfleet.kube.resources import read_ahead

            self._reads_ahead = True
            read_ahead.start(lambda: self._state)

    def outages(self) -> dict[str, str]:
        """For a refresh: the state's sites that do not answer."""
        with self._lock:
            if self._outages is None:
                there = (each for each in self.saved(IDENTITY) if sites.SITE in each.inputs)
                self._outages = sites.outages(there, lambda inputs: client(decrypted(inputs, "kubeconfig")))
                for name in self._outages:
                    say(f"warning: cluster {name} {sites.NO_ANSWER}, so it is not refreshed")
            return self._outages

    def unsaid(self, notices: list[Consequence]) -> list[Consequence]:
        """Those about a site that no other resource has brought up yet."""
        with self._lock:
            new = [each for each in notices if each.subject not in self._said]
            self._said.update(each.subject for each in new)
        return new

    def checking(self, olds: Inputs, news: Inputs) -> tuple[Inputs, Inputs]:
        """The inputs of a `check`. Pulumi gives a replacement no old ones, so those come from the state."""
        self._stack, address = news[DECLARED_AS].split(" ", 1)
        self._checked[address] = news
        if olds or address not in self.before:
            return olds, news | {key: olds[key] for key in [REPLACEMENT] if key in olds}
        old = next(each for each in self._state if each.address == address and not each.superseded)
        count = int(old.inputs.get(REPLACEMENT, "0").split()[0]) + 1
        self._replaced[mark := f"{count} {address}"] = old
        return decrypted(old.inputs, *old.inputs), news | {REPLACEMENT: mark}

    def replaced_by(self, inputs: Inputs) -> ResourceRecord | None:
        return self._replaced.get(inputs.get(REPLACEMENT, ""))

    def is_superseded(self, id_: str, inputs: Inputs) -> bool:
        """Whether Pulumi is deleting the old copy of a resource that was replaced, in this run or before."""

        def is_it(each: ResourceRecord) -> bool:
            return each.id == id_ and all(
                each.inputs.get(k) == inputs.get(k) for k in (REPLACEMENT, "cluster")
            )

        if any(map(is_it, self._replaced.values())):
            return True
        with self._lock:
            copies = [each for each in self._state if is_it(each)]
        if not copies:
            raise Failure(
                "another stack is selected than the one that is running; run again with `--stack NAME`"
            )
        return all(each.superseded for each in copies)

    @cached_property
    def removed(self) -> list[ResourceRecord]:
        """What this command deletes. Pulumi has checked all that is still declared before it deletes anything."""
        found = self.engine.command.may_delete(self._state)
        if self.engine.command.verb == "destroy":
            return found
        ours = {each.urn: each for each in found if each.type.startswith(OURS)}
        gone = {urn for urn, each in ours.items() if each.address not in self._checked}
        releases = {ours[urn].name for urn in gone if ours[urn].type == PRECHECK}
        return [
            each for each in found if each.urn in gone or (each.type == RELEASE and each.name in releases)
        ]

    def judge_removal(self) -> set[str]:
        """Fail if any part of what this command deletes is refused. The first deletion asks for all.

        Returns the sites on which nothing is to be deleted.
        """
        from metalfleet.kube.resources.removal import require_removable

        with self._lock:
            if self._refusal is None:
                declared = [] if self.engine.command.verb == "destroy" else [*self._checked.values()]
                try:
                    found = require_removable(self.removed, declared)
                    self._abandoned = sites.abandoned(found)
                    # No program has said this, and Pulumi's preview of a `destroy` asks no provider.
                    for line in lines(found) if self.engine.command.verb == "destroy" else ():
                        say(line)
                    self._refusal = ""
                except Failure as failure:
                    self._refusal = f"{failure}\nNothing was deleted."
        if self._refusal:
            raise Failure(self._refusal)
        return self._abandoned
