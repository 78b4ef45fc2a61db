"""What metalfleet's dynamic resources share.

Users' state holds the import paths of providers, rules and probes: moving or renaming one breaks them.
"""

import pkgutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pulumi
from pulumi import dynamic

from metalfleet.catalog.console import say
from metalfleet.catalog.failure import Failure
from metalfleet.catalog.garbage import collect_rarely
from metalfleet.kube import oversight
from metalfleet.kube.consequence import Consequence, Level, lines
from metalfleet.kube.objects import NAMESPACE, dig

if TYPE_CHECKING:
    from metalfleet.kube.api import Api

Inputs = dict[str, Any]
After = Sequence[pulumi.Resource | None]
"""What must be done first. An ObjectSet counts once it is ready, and a Guard once it has had its say."""


def path_of(code: Any) -> str:
    """The name under which the provider process finds a class or function."""
    if code.__module__ == "__main__" or "<" in code.__qualname__:
        raise TypeError(f"{code.__qualname__} must be at the top level of an importable module")
    return f"{code.__module__}:{code.__qualname__}"


def load(path: str) -> Any:
    return pkgutil.resolve_name(path)


def options(
    parent: pulumi.Resource | None, after: After, extra: pulumi.ResourceOptions | None = None
) -> pulumi.ResourceOptions:
    resources = [each for each in after if each is not None]
    gates = [gate for each in resources for gate in getattr(each, "gates", ())]
    return pulumi.ResourceOptions.merge(
        pulumi.ResourceOptions(parent=parent, depends_on=[*resources, *gates]), extra
    )


def known(value: Any) -> bool:
    """False for an input that only `up` will compute."""
    return not isinstance(value, pulumi.output.Unknown)


def client(inputs: Inputs) -> "Api":
    from metalfleet.kube.api import connect

    return connect(inputs["kubeconfig"], inputs.get("context"))


def uid_of(api: "Api") -> Any:
    """What tells one cluster from another."""
    return dig(api.get(NAMESPACE.ref("kube-system")), "metadata", "uid")


def same_cluster(api: "Api", inputs: Inputs) -> "Api":
    """The client, if it leads to the cluster with the `uid` of the inputs. No `check` precedes a deletion."""
    if (expected := inputs.get("uid")) and (found := uid_of(api)) != expected:
        raise Failure(
            "refused: the kubeconfig now leads to a different cluster than before. Point it back or, "
            f'if the cluster was rebuilt, set `uid: "{found}"` on it and run `pulumi up --refresh`'
        )
    return api


def deleting_client(inputs: Inputs) -> "Api":
    return same_cluster(client(inputs), inputs)


def refuse(consequences: Iterable[Consequence]) -> None:
    """Fail if any of them is a refusal."""
    if refusals := [each for each in consequences if each.level is Level.REFUSED]:
        raise Failure("\n".join(lines(refusals)))


class Provider(dynamic.ResourceProvider):
    """A stateless provider. It has no `diff`, so that the engine names each changed key itself."""

    serialize_as_secret_always = False

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        # Pulumi shows a failed operation as a traceback, which would bury the message.
        sys.tracebacklimit = 0
        collect_rarely()

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterable[Consequence]:
        """What going from `olds` to `news` does. Either may be empty; without `api` it assumes the worst."""
        return ()

    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        """The inputs to compare and to save."""
        return news

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        """Create or update, and return the outputs that are not inputs."""
        return {}

    def reads_cluster(self, news: Inputs) -> bool:
        return isinstance(news.get("kubeconfig"), str)

    def check(self, _olds: Inputs, news: Inputs) -> dynamic.CheckResult:
        try:
            api = client(news) if self.reads_cluster(news) else None
            news = self.prepare(_olds, news, api)
            found = list(self.consequences(_olds, news, api))
            if oversight.report(found, news.get("cluster")):
                return dynamic.CheckResult(news, [])
            refuse(oversight.limited(found))
        except Failure as failure:
            # Naming a property here would make the engine print its value, secret or not.
            return dynamic.CheckResult(news, [dynamic.CheckFailure("", str(failure))])
        for line in lines(found):
            say(line)
        return dynamic.CheckResult(news, [])

    def create(self, props: Inputs) -> dynamic.CreateResult:
        oversight.require_enforcement()
        return dynamic.CreateResult(uuid4().hex[:16], {**props, **self.apply({}, props)})

    def update(self, _id: str, _olds: Inputs, _news: Inputs) -> dynamic.UpdateResult:
        oversight.require_enforcement()
        return dynamic.UpdateResult({**_news, **self.apply(_olds, _news)})


def resumed(olds: Inputs, news: Inputs, unfinished: bool) -> Inputs:
    """`news` with a counter that rises when an earlier run stopped half-way.

    Pulumi keeps the old inputs after a failed update, so reverting the edit would show no change.
    """
    count = int(olds.get("resumed", 0)) + unfinished
    return {**news, "resumed": count} if count else news
