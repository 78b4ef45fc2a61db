"""Compares settings with those last applied, and fails the preview on a change that is not safe."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pulumi

from metalfleet.base.consequence import Consequence, RefusalError, refusal
from metalfleet.base.versions import Versioned
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.ids import id_of, load
from metalfleet.kube.resources.component import After, options
from metalfleet.kube.resources.provider import BaseProvider, Resource, program_error

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

Settings = Mapping[str, Any]
Assess = Callable[[Settings | None, Settings | None, "Api | None"], Iterable[Consequence]]
"""The consequences, refusals included, of going from the old settings to the new. It changes nothing.

The old are None at creation and the new at deletion. There is no client while the cluster does not exist,
nor under review. It must be a function at the top level of its module.
"""


class OnCluster(Protocol):
    """What a Guard needs of a `Cluster`."""

    @property
    def inputs(self) -> Inputs: ...

    @property
    def access(self) -> pulumi.Resource: ...


class Guard(Resource, name="Guard", provider="metalfleet.kube.guard:GuardProvider"):
    """Whatever is declared `after` a Guard does not change while the Guard refuses.

    Resources are deleted in reverse order, so one that is to refuse a removal goes after what it protects.
    """

    record: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        parent: pulumi.Resource | None,
        versions: Sequence[Versioned] = (),
        frozen: Settings | None = None,
        assess: Assess | None = None,
        settings: Settings | None = None,
        cluster: OnCluster | None = None,
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        :param frozen: By the setting's name, values that cannot change once applied.
        :param settings: Plain data for `assess`. Like `frozen` it is saved in clear, so it holds no secret.
        :param cluster: Gives `assess` a client.
        """
        record = json.dumps(
            {
                "versions": {each.setting: each._asdict() for each in versions},
                "frozen": frozen or {},
                "settings": settings or {},
            },
            sort_keys=True,
        )
        inputs = {"record": record, "rule": assess and id_of(assess), **(cluster.inputs if cluster else {})}
        after = [*after, cluster.access if cluster else None]
        super().__init__(name, inputs, options(parent, after, opts))
        self.extra_dependencies = [require_guard_ran(self, name, self.record, record)]


def require_guard_ran(
    guard: pulumi.Resource, name: str, saved: pulumi.Output[str], declared: str
) -> pulumi.Output[pulumi.Resource]:
    """A dependency that fails when `--target` left the guard out although its settings changed."""

    def verify(record: str) -> pulumi.Resource:
        if record != declared:
            raise program_error(
                RefusalError(refusal(name, "has not checked this change; run without --target"))
            )
        return guard

    return saved.apply(verify)


class GuardProvider(BaseProvider):
    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterator[Consequence]:
        old, new = (json.loads(each["record"]) if each else None for each in (olds, news))
        if old and new:
            for setting, fields in new["versions"].items():
                if setting in old["versions"]:
                    yield from Versioned(**fields).refusals(Versioned(**old["versions"][setting]).value)
            for setting, value in new["frozen"].items():
                if (was := old["frozen"].get(setting, value)) != value:
                    yield refusal(
                        setting,
                        f"cannot change from {json.dumps(was)} to {json.dumps(value)} in place; "
                        "put it back, or remove the component on purpose and declare it anew",
                    )
        if assess := (news or olds).get("rule"):
            yield from load(assess)(old and old["settings"], new and new["settings"], api)

    def remove(self, id_: str, props: Inputs) -> None:
        refuse(self.consequences(props, {}, writing_client(props) if self.reads_cluster(props) else None))
