"""What metalfleet's dynamic resources share.

Users' state holds the import paths of providers, rules and probes: moving or renaming one breaks them.
"""

import pkgutil
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from uuid import uuid4

import pulumi
from pulumi import dynamic

from metalfleet.catalog.console import say
from metalfleet.catalog.failure import Failure
from metalfleet.catalog.garbage import collect_rarely
from metalfleet.kube import oversight
from metalfleet.kube.component import After as After
from metalfleet.kube.component import options as options
from metalfleet.kube.consequence import Consequence, Level, lines
from metalfleet.kube.engine import stack_name
from metalfleet.kube.objects import NAMESPACE, dig
from metalfleet.kube.run import DECLARED_AS, Run
from metalfleet.kube.state import OURS, Declared, address
from metalfleet.kube.state import Inputs as Inputs

if TYPE_CHECKING:
    from metalfleet.kube.api import Api


def path_of(code: Any) -> str:
    """The name under which the provider process finds a class or function."""
    if code.__module__ == "__main__" or "<" in code.__qualname__:
        raise TypeError(f"{code.__qualname__} must be at the top level of an importable module")
    return f"{code.__module__}:{code.__qualname__}"


def load(path: str) -> Any:
    return pkgutil.resolve_name(path)


def known(value: Any) -> bool:
    """False for an input that only `up` will compute."""
    return not isinstance(value, pulumi.output.Unknown)


def client(inputs: Inputs) -> "Api":
    from metalfleet.kube.api import connect

    return connect(inputs["kubeconfig"], inputs.get("context"))


def uid_of(api: "Api") -> Any:
    """What tells one cluster from another."""
    return dig(api.get(NAMESPACE.ref("kube-system")), "metadata", "uid")


class WrongClusterError(Failure):
    """The kubeconfig leads to another cluster than the one that the stack's resources are on."""


def same_cluster(api: "Api", inputs: Inputs) -> "Api":
    """The client, if it leads to the cluster with the `uid` of the inputs."""
    if isinstance(expected := inputs.get("uid"), str) and (found := uid_of(api)) != expected:
        raise WrongClusterError(
            "refused: the kubeconfig now leads to a different cluster than before. Point it back or, "
            f'if the cluster was rebuilt, set `uid: "{found}"` on it and run `pulumi up --refresh`'
        )
    return api


def writing_client(inputs: Inputs) -> "Api":
    """A path is read afresh at every use, so the cluster is verified again before anything is written."""
    return same_cluster(client(inputs), inputs)


def refuse(consequences: Iterable[Consequence]) -> None:
    """Fail if any of them is a refusal, or is past the level at which this run stops."""
    if refusals := [each for each in oversight.limited(consequences) if each.level is Level.REFUSED]:
        raise Failure("\n".join(lines(refusals)))


class Removal(NamedTuple):
    """What deleting one resource does."""

    consequences: Sequence[Consequence]
    deleted: Sequence[str] = ()
    """The identities of the objects that go."""
    taken_along: Sequence[tuple[str, str, str]] = ()
    """See `Rules.takes_along`."""
    handed_over: Sequence[str] = ()
    """The members that go unless the set that declares them now takes them over first."""


class Resource(dynamic.Resource):
    """Tells its provider which resource of the state it is, which Pulumi does not."""

    type: ClassVar[str]

    def __init_subclass__(cls, name: str) -> None:
        super().__init_subclass__(module="metalfleet", name=name)
        cls.type = f"{OURS}{name}"

    def __init__(self, provider: "Provider", name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        types = [opts.parent.pulumi_resource_type, self.type] if opts.parent else [self.type]
        super().__init__(
            provider, name, {**inputs, DECLARED_AS: f"{stack_name()} {address(types, name)}"}, opts
        )


_run = cache(Run)


class Provider(dynamic.ResourceProvider):
    """It has no `diff`, so that the engine names each changed key itself.

    A replacement is judged and applied as an update. The new copy keeps the id, and the old deletes nothing.
    """

    serialize_as_secret_always = False
    unsaved: ClassVar[tuple[str, ...]] = (DECLARED_AS,)
    """The inputs that only `check` gets."""
    run: Run | None = None
    """None outside Pulumi's provider process."""

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        # Pulumi shows a failed operation as a traceback, which would bury the message.
        sys.tracebacklimit = 0
        collect_rarely()
        self.run = _run()

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterable[Consequence]:
        """What going from `olds` to `news` does. Either may be empty; without `api` it assumes the worst."""
        return ()

    def removal(self, resource: Declared, api: "Api | None", declared: Collection[str]) -> Removal:
        """`declared` has the identities of the objects that the program still declares on the cluster."""
        return Removal([*self.consequences(resource.inputs, {}, api)])

    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        """The inputs to compare and to save."""
        return news

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        """Create or update, and return the outputs that are not inputs."""
        return {}

    def remove(self, id_: str, props: Inputs) -> None:
        """Undo `apply`."""

    def observe(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        """Refresh, on the right cluster."""
        return dynamic.ReadResult(id_, props)

    def reads_cluster(self, news: Inputs) -> bool:
        return isinstance(news.get("kubeconfig"), str)

    def reading_client(self, inputs: Inputs) -> "Api":
        """`--target` can leave out the cluster's own resource, so every resource verifies it, once in a run."""
        api, verified = client(inputs), self.run.verified if self.run else set()
        if isinstance(uid := inputs.get("uid"), str) and (api, uid) not in verified:
            verified.add((same_cluster(api, inputs), uid))
        return api

    def to_save(self, inputs: Inputs) -> Inputs:
        return {key: value for key, value in inputs.items() if key not in self.unsaved}

    def check(self, _olds: Inputs, news: Inputs) -> dynamic.CheckResult:
        try:
            olds, news = self.run.checking(_olds, news) if self.run else (_olds, news)
            api = self.reading_client(news) if self.reads_cluster(news) else None
            news = self.prepare(olds, news, api)
            found = list(self.consequences(olds, news, api))
            if not oversight.report(found, news.get("cluster")):
                refuse(found)
                for line in lines(found):
                    say(line)
        except Failure as failure:
            # Naming a property here would make the engine print its value, secret or not.
            return dynamic.CheckResult(self.to_save(news), [dynamic.CheckFailure("", str(failure))])
        return dynamic.CheckResult(self.to_save(news), [])

    def create(self, props: Inputs) -> dynamic.CreateResult:
        oversight.require_enforcement()
        old = self.run and self.run.replaced_by(props)
        outputs = {**props, **self.apply(old.inputs if old else {}, props)}
        return dynamic.CreateResult(old.id if old else uuid4().hex[:16], outputs)

    def update(self, _id: str, _olds: Inputs, _news: Inputs) -> dynamic.UpdateResult:
        oversight.require_enforcement()
        return dynamic.UpdateResult({**_news, **self.apply(_olds, _news)})

    def delete(self, _id: str, _props: Inputs) -> None:
        oversight.require_enforcement()
        if self.run:
            if self.run.is_superseded(_id, _props):
                return
            self.run.judge_removal()
        self.remove(_id, _props)

    def read(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        try:
            return self.observe(id_, props)
        except WrongClusterError:
            # `up --refresh` goes on to check the cluster, with the `uid` that accepts a rebuilt one.
            if self.run and self.run.engine.command.verb != "up":
                raise
            return dynamic.ReadResult(id_, props)


def resumed(olds: Inputs, news: Inputs, unfinished: bool) -> Inputs:
    """`news` with a counter that rises when an earlier run stopped half-way.

    Pulumi keeps the old inputs after a failed update, so reverting the edit would show no change.
    """
    count = int(olds.get("resumed", 0)) + unfinished
    return {**news, "resumed": count} if count else news
