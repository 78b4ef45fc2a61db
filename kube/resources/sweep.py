"""Removes what a first install left when it was killed, and its workload then left the program.

Pulumi saves nothing of a create that does not return, and so would never delete it.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.set_removal import SetRemoval
from metalfleet.kube.apply.set_state import Inputs, SetState
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.resources import helm_release
from metalfleet.kube.resources.provider import BaseProvider, Resource

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class Sweep(Resource, name="Sweep", provider="metalfleet.kube.release:SweepProvider"):
    """Its inputs `releases` and `sets` name the resources of a cluster that come after it."""


def _left(key: str, olds: Inputs, news: Inputs) -> Sequence[str]:
    return sorted({*olds.get(key, ())} - {*news.get(key, ())})


def _releases(api: "Api", olds: Inputs, news: Inputs) -> Iterator[Inputs]:
    for title in _left("releases", olds, news):
        _, namespace, release = title.rsplit("/", 2)
        target = (news or olds) | {"owner": olds["owner"], "namespace": namespace, "release": release}
        if helm_release.is_unsaved(api, target):
            yield target


def _sets(api: "Api", olds: Inputs, news: Inputs) -> list[SetRemoval]:
    names = {*_left("sets", olds, news)}
    ledgers = Ledger.of_stack(api, olds["owner"], confirmed=False) if names else []
    return [
        SetRemoval(api, SetState.from_ledger(each, olds["owner"])) for each in ledgers if each.name in names
    ]


class SweepProvider(BaseProvider):
    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterator[Consequence]:
        if api is None:
            return
        for target in _releases(api, olds, news):
            yield from helm_release.uninstalling(api, target)
        for each in _sets(api, olds, news):
            yield from each.judged().consequences

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        api = writing_client(news or olds)
        refuse(self.consequences(olds, news, api))
        for target in _releases(api, olds, news):
            helm_release.uninstall(api, target)
        for each in _sets(api, olds, news):
            each.remove()
        return {}

    def remove(self, id_: str, props: Inputs) -> None:
        self.apply(props, {})
