"""Writes that are no object of a set: their content comes from a cluster, or they undo what a controller did."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.base.masking import scrub
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.edits import DELETED, HARMLESS, Rule
from metalfleet.kube.ids import id_of
from metalfleet.kube.objects import Kind, Object, without_none
from metalfleet.kube.resources.guard import GuardLifecycle, GuardProvider, lifecycle_of, secrets_of
from metalfleet.kube.resources.provider import Resource, known, resumed

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

HOOK_KIND = Kind("metalfleet.io/v1", "Hook")


class HookLifecycle(GuardLifecycle):
    """Each method raises `Pending` to be called again and `Failure` to end early, and must be safe to repeat."""

    rules = {HOOK_KIND.kind: {"spec.*": HARMLESS}}
    """Running again only repeats its writes."""
    credential: str | None = None
    """A secret that `apply` may set, for `Hook.credential`. When it runs again, it finds the last one here."""

    def on_apply(self) -> list[str]:
        """A line for each write of `apply`, for `render` and reviews."""
        return []

    def on_delete(self) -> list[str]:
        """The same for `delete`. Without any, `delete` is not called."""
        return []

    def apply(self) -> None:
        """Runs at creation, and again when the settings or a trigger change."""

    def verify(self) -> None:
        """Runs once in every preview, and only reads. Unless it is satisfied, `apply` runs again."""

    def delete(self) -> None:
        """Runs before whatever the Hook comes after is deleted."""

    def objects(self) -> list[Object]:
        writes = {"onApply": self.on_apply() or None, "onDelete": self.on_delete() or None}
        return [HOOK_KIND.new(id_of(type(self)), spec=without_none(writes))]

    def rule(self, kind: str, path: str) -> Rule:
        return HARMLESS if path == DELETED and not self.on_delete() else super().rule(kind, path)


class Hook(Resource, name="Hook", provider="metalfleet.kube.guard:HookProvider"):
    """Declare one with `Cluster.hook`. Without a `kubeconfig` among its inputs, its lifecycle gets no client."""

    applied: pulumi.Output[str | None]
    """Changes whenever it runs: a trigger for a Wait."""
    credential: pulumi.Output[str]

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        secret = pulumi.ResourceOptions(additional_secret_outputs=["credential"])
        super().__init__(name, inputs | {"applied": None, "credential": None}, opts.merge(secret))


class HookProvider(GuardProvider):
    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        failed = False
        if api and olds and all(map(known, news.values())):
            try:
                lifecycle_of(news, api).verify()
            except (Pending, Failure):
                failed = True
        return resumed(olds, news, failed)

    def read_ahead(self, inputs: Inputs, api: "Api") -> None:
        lifecycle_of(inputs, api).verify()

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        lifecycle = self._writing(news)
        lifecycle.credential = olds.get("credential")
        _run(lifecycle.apply, news)
        return without_none({"applied": uuid4().hex[:8], "credential": lifecycle.credential})

    def remove(self, id_: str, props: Inputs) -> None:
        if lifecycle_of(props, None).on_delete():
            super().remove(id_, props)
            _run(self._writing(props).delete, props)

    def _writing(self, inputs: Inputs) -> Any:
        return lifecycle_of(inputs, writing_client(inputs) if self.reads_cluster(inputs) else None)


@contextmanager
def scrubbing(hidden: Iterable[Any]) -> Iterator[None]:
    """Takes these values out of what a probe or a Hook has to say."""
    try:
        yield
    except (Pending, Failure) as error:
        sort = next(each for each in (Pending, OutageError, Failure) if isinstance(error, each))
        raise sort(scrub(str(error), hidden)) from None


def _run(method: Callable[[], None], inputs: Inputs) -> None:
    until(inputs["what"], inputs["timeout"], scrubbing(secrets_of(inputs))(method))
