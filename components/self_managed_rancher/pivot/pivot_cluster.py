"""One of the two clusters, as a Step sees it."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from metalfleet.base.consequence import UNJUDGED
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.ledger import Ledger, forget
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.apply.set_removal import SetRemoval
from metalfleet.kube.apply.set_state import SetState
from metalfleet.kube.client.connection import client, uid_of
from metalfleet.kube.ids import id_of
from metalfleet.kube.objects import Object
from metalfleet.kube.resources.object_set import ObjectSetProvider, OwnedSet, concealed, set_is_ready
from metalfleet.kube.resources.packing import pack

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

Staged = Mapping[str, Any]


def staged(
    name: str,
    members: Mapping[str, Sequence[Object]],
    lifecycle: type[SetLifecycle] = SetLifecycle,
    **settings: Any,
) -> Staged:
    """An ObjectSet as part of a Step's plan, for a cluster that Pulumi never sees."""
    hidden = {key: [concealed(obj) for obj in objects] for key, objects in members.items()}
    return {"name": name, "members": hidden, "rules": id_of(lifecycle), "settings": settings}


class PivotCluster(NamedTuple):
    title: str
    kubeconfig: str
    context: str | None
    owner: str
    timeout: int

    def __str__(self) -> str:
        return f"the {self.title} cluster"

    @property
    def api(self) -> "Api":
        return client({"kubeconfig": self.kubeconfig, "context": self.context})

    @property
    def uid(self) -> str:
        return str(uid_of(self.api))

    def apply(self, objects: Staged) -> None:
        """Write a set as `Cluster.objects` would, and wait until it is ready."""
        settings = {
            "timeout": self.timeout,
            "ifExists": "use a temporary cluster that has none",
            **objects["settings"],
        }
        packed = {key: pack([*map(concealed, member)]) for key, member in objects["members"].items()}
        inputs = {
            **objects,
            "kubeconfig": self.kubeconfig,
            "context": self.context,
            "owner": self.owner,
            "settings": json.dumps(settings),
            "members": {key: public for key, (public, _) in packed.items()},
            "secrets": json.dumps({key: hidden for key, (_, hidden) in packed.items()}),
        }
        provider = ObjectSetProvider()
        # Only a run that failed can have left these objects, and nothing depends on them yet.
        refuse(
            each
            for each in provider.consequences({}, inputs, self.api)
            if not each.effect.startswith(UNJUDGED)
        )
        provider.apply({}, inputs)
        set_is_ready(self.api, OwnedSet(owner=self.owner, set=objects["name"]))

    def remove(self, name: str) -> None:
        """Delete a set that `apply` wrote, if it did."""
        if ledger := Ledger.read(self.api, Owner(self.owner, name)):
            SetRemoval(self.api, SetState.from_ledger(ledger, self.owner)).remove()

    def forget(self, name: str) -> None:
        forget(self.api, Owner(self.owner, name))
