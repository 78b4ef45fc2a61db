"""What metalfleet's dynamic resources share."""

import pkgutil
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import uuid4

import pulumi
from pulumi import dynamic

from metalfleet.base.computed import keys_in, sources_in
from metalfleet.base.consequence import Consequence, Level, lines
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.apply import consequence_report
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.lifecycle import Removal
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client import permit
from metalfleet.kube.client.connection import WrongClusterError, client, same_cluster
from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.ids import current_id
from metalfleet.kube.resources import lost_owner, reclaiming, sites
from metalfleet.kube.resources.computed import filled_inputs, unknown_in
from metalfleet.kube.resources.declared import declared
from metalfleet.kube.resources.engine import stack_name
from metalfleet.kube.resources.reclaiming import Declared, Reclaim
from metalfleet.kube.resources.run import DECLARED_AS, Run
from metalfleet.kube.resources.shared_process import widen_pool, wrap_operations
from metalfleet.kube.resources.state import OURS, ResourceRecord, address

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def known(value: Any) -> bool:
    """False for an input that only `up` will compute."""
    return not isinstance(value, pulumi.output.Unknown)


def program_error(failure: Failure) -> pulumi.RunError:
    """What a program raises for a failure. Pulumi shows it with no traceback."""
    consequence_report.report_failure(failure, None)
    return pulumi.RunError(str(failure))


def _unless_unknown(found: Consequence, unknown: set[str]) -> Consequence:
    """A refusal of a stand-in says nothing certain of the value, which `up` judges before it writes."""
    if found.level is not Level.REFUSED or not unknown.intersection(
        keys_in(f"{found.subject} {found.effect}")
    ):
        return found
    effect = f"depends on a value that is not known yet, and `up` may refuse it: {found.effect}"
    return Consequence(Level.DISRUPTIVE, effect, found.subject)


class Resource(dynamic.Resource):
    """Tells its provider which resource of the state it is, which Pulumi does not.

    A subclass gives the last part of its type, and the import path of its provider. State holds both.
    """

    type: ClassVar[str]
    _provider_path: ClassVar[str]

    def __init_subclass__(cls, name: str, provider: str) -> None:
        super().__init_subclass__(module="metalfleet", name=name)
        cls.type, cls._provider_path = f"{OURS}{name}", provider

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        types = [opts.parent.pulumi_resource_type, self.type] if opts.parent else [self.type]
        inputs = {**inputs, DECLARED_AS: f"{stack_name()} {address(types, name)}"}
        self.declared = inputs
        if sites.SITE in inputs and pulumi.runtime.is_dry_run():
            inputs = inputs | {_READ_AHEAD: True}
        if sources_in(inputs):
            inputs = inputs | {_UNKNOWN: unknown_in(inputs)}
        super().__init__(pkgutil.resolve_name(self._provider_path)(), name, filled_inputs(inputs), opts)
        declared().resources.append(self)


MAY_FAIL = "mayFail"
"""A saved input: a failure to apply the resource becomes its output `FAILURE`, and the program decides what follows."""
FAILURE = "failure"
_UNKNOWN = "notKnownYet"
"""An input that is not saved: the stand-ins that are left in the others, in a preview."""
_READ_AHEAD = "readAhead"
"""An input that is not saved: this is a preview of a stack with sites."""
_IDS = ("rules", "probe", "recheck")
"""The inputs that name code."""
_OUTAGE = 900.0
"""Seconds for which a run that has begun to write outlasts a cluster that stops answering."""
_run = cache(Run)


class BaseProvider(dynamic.ResourceProvider):
    """It has no `diff`, so that the engine names each changed key itself.

    A replacement is judged and applied as an update. The new copy keeps the id, and the old deletes nothing.
    """

    serialize_as_secret_always = False
    unsaved: ClassVar[tuple[str, ...]] = (DECLARED_AS, sites.DOWN, sites.NEEDS, _UNKNOWN, _READ_AHEAD)
    """The inputs that only `check` gets."""
    run: Run | None = None
    """None outside Pulumi's provider process."""

    def configure(self, req: dynamic.ConfigureRequest) -> None:
        wrap_operations(self)
        widen_pool()
        self.run = _run()

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterable[Consequence]:
        """What going from `olds` to `news` does. Either may be empty; without `api` it assumes the worst."""
        return ()

    def removal(self, resource: ResourceRecord, api: "Api | None", declared: Collection[str]) -> Removal:
        """`declared` has the identities of the objects that the program still declares on the cluster."""
        return Removal([*self.consequences(resource.inputs, {}, api)])

    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        """The inputs to compare and to save."""
        return news

    def read_ahead(self, inputs: Inputs, api: "Api") -> None:
        """Read what `check` will, if these saved inputs have not changed."""

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        """Create or update, and return the outputs that are not inputs."""
        return {}

    def mark_unfinished(self, news: Inputs) -> None:
        """For `MAY_FAIL`: see to it that the next run applies these inputs again, although Pulumi saves them."""
        raise NotImplementedError

    def remove(self, id_: str, props: Inputs) -> None:
        """Undo `apply`."""

    def observe(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        """Refresh, on the right cluster."""
        return dynamic.ReadResult(id_, props)

    def listed(self, news: Inputs, api: "Api | None") -> Declared:
        """For a reclaim: what the resource has on its cluster."""
        return Declared(releases={"{namespace}/{release}".format_map(news)} if "release" in news else set())

    def reclaimed(
        self, news: Inputs, api: "Api | None", reclaim: Reclaim
    ) -> tuple[Inputs, Iterable[Consequence]]:
        """In place of `prepare` and `consequences`, for a resource that was in a lost state."""
        news = self.prepare({}, news, api)
        return news, self.consequences({}, news, api)

    def _reclaiming(self, news: Inputs, reclaim: Reclaim) -> tuple[Inputs, list[Consequence]]:
        """A preview judges with the token and the login that only `up` will have."""
        name = news.get("cluster", "")
        if not known(news.get("kubeconfig")):
            news = news | reclaim.logins.get(name, {})
        is_down = bool(sites.why_down(news.get(sites.DOWN)))
        api = self.reading_client(news) if self.reads_cluster(news) and not is_down else None
        if reclaim.list_to:
            reclaim.note(self.listed(news, api).model_copy(update={"cluster": name}))
            return self.prepare({}, news, None), []
        if api and not known(news.get("owner")) and (marks := _lost_marks(client(news), name)):
            news = news | {"owner": marks.token}
        news, found = self.reclaimed(news, api, reclaim)
        # With no cluster to look at, everything would count as made anew. `up` judges it once there is one.
        return news, [*found] if known(news.get("kubeconfig")) else []

    def reads_cluster(self, news: Inputs) -> bool:
        return isinstance(news.get("kubeconfig"), str)

    def reading_client(self, inputs: Inputs) -> "Api":
        """`--target` can leave out the cluster's own resource, so every resource verifies it, once in a run."""
        from metalfleet.kube.client.read_only import ReadOnlyApi

        api, verified = client(inputs), self.run.verified if self.run else set()
        if isinstance(uid := inputs.get("uid"), str) and (api, uid) not in verified:
            verified.add((same_cluster(api, inputs), uid))
        return ReadOnlyApi(api)

    def to_save(self, inputs: Inputs) -> Inputs:
        return {key: value for key, value in inputs.items() if key not in self.unsaved}

    def hold_back(self, olds: Inputs, news: Inputs, down: Mapping[str, str]) -> Inputs:
        """The inputs to save while the resource's site is down."""
        applied = sites.as_applied(olds)
        wanted = self.to_save(self.prepare(applied, news, None))
        same_code = {
            key: applied[key]
            for key in _IDS
            if key in applied and current_id(applied[key]) == wanted.get(key)
        }
        return sites.held_back(olds, wanted | same_code, down)

    def check(self, _olds: Inputs, news: Inputs) -> dynamic.CheckResult:
        try:
            olds, news = self.run.checking(_olds, news) if self.run else (_olds, news)
            if self.run and olds and _READ_AHEAD in news:
                self.run.read_ahead()
            down, reclaim = sites.why_down(news.get(sites.DOWN)), reclaiming.current()
            found: list[Consequence]
            if reclaim and (reclaim.list_to or not (down or sites.as_applied(olds))):
                news, found = self._reclaiming(news, reclaim)
            elif down:
                news, found = self.hold_back(olds, news, down), []
            elif reclaim and "drift" in olds:
                # An earlier attempt noted hand edits, which are for an `up` to undo.
                news, found = olds, []
            else:
                olds, api = (
                    sites.as_applied(olds),
                    self.reading_client(news) if self.reads_cluster(news) else None,
                )
                news = self.prepare(olds, news, api)
                unknown = {*news.get(_UNKNOWN, ())}
                found = [_unless_unknown(each, unknown) for each in self.consequences(olds, news, api)]
            waiting = sites.waiting(news.get(sites.DEFERRED, {}))
            if not consequence_report.report([*found, *waiting], news.get("cluster")):
                refuse(found)
                for line in lines([*found, *(self.run.unsaid(waiting) if self.run else waiting)]):
                    say(line)
        except Failure as failure:
            consequence_report.report_failure(failure, news.get("cluster"))
            # Naming a property here would make the engine print its value, secret or not.
            return dynamic.CheckResult(self.to_save(news), [dynamic.CheckFailure("", str(failure))])
        news = self.to_save(news)
        # An old name for the same code is no reason for an update, whose outputs would be unknown in a preview.
        is_same = news == _olds | {key: current_id(_olds[key]) for key in _IDS if _olds.get(key)}
        return dynamic.CheckResult(_olds if is_same else news, [])

    def _begin_writing(self) -> None:
        consequence_report.require_enforcement()
        if self.run:
            from metalfleet.kube.client.api import Api

            Api.endurance, Api.snapshot = _OUTAGE, None

    def create(self, props: Inputs) -> dynamic.CreateResult:
        self._begin_writing()
        old = self.run and self.run.replaced_by(props)
        outputs = self._applied(old.inputs if old else {}, props)
        return dynamic.CreateResult(old.id if old else uuid4().hex[:16], outputs)

    def update(self, _id: str, _olds: Inputs, _news: Inputs) -> dynamic.UpdateResult:
        self._begin_writing()
        return dynamic.UpdateResult(self._applied(_olds, _news))

    def _applied(self, olds: Inputs, news: Inputs) -> Inputs:
        olds = sites.as_applied(olds)
        if sites.HELD in news:
            return {**olds, **news}
        try:
            return {**news, **self.apply(olds, news)}
        except Failure as failure:
            if MAY_FAIL not in news or isinstance(failure, OutageError | WrongClusterError):
                raise
            permit.require()
            self.mark_unfinished(news)
            return {**news, FAILURE: str(failure)}

    def delete(self, _id: str, _props: Inputs) -> None:
        self._begin_writing()
        if self.run:
            if self.run.is_superseded(_id, _props):
                return
            if _props.get("cluster") in self.run.judge_removal():
                return
        if not sites.is_placeholder(_props):
            self.remove(_id, _props)

    def read(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        if sites.is_placeholder(props) or (
            sites.SITE in props and self.run and props["cluster"] in self.run.outages()
        ):
            return dynamic.ReadResult(id_, props)
        try:
            return self.observe(id_, props)
        except WrongClusterError:
            # `up --refresh` goes on to check the cluster, with the `uid` that accepts a rebuilt one.
            if self.run and self.run.engine.command.verb != "up":
                raise
            return dynamic.ReadResult(id_, props)


@cache
def _lost_marks(api: "Api", cluster: str) -> lost_owner.Marks | None:
    reclaim = reclaiming.current()
    return lost_owner.marks_of(api, reclaim, cluster) if reclaim else None


def resumed(olds: Inputs, news: Inputs, unfinished: bool) -> Inputs:
    """`news` with a counter that rises when an earlier run stopped half-way.

    Pulumi keeps the old inputs after a failed update, so reverting the edit would show no change.
    """
    count = int(olds.get("resumed", 0)) + unfinished
    return {**news, "resumed": count} if count else news
