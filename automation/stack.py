"""One environment, to preview, bring up, refresh and destroy."""

import hashlib
import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from metalfleet.automation import health, last_up, previews, recovery
from metalfleet.automation.errors import (
    DeferredError,
    LockedError,
    NoSuchStackError,
    NotReviewedError,
    RefusedError,
    StoppedError,
)
from metalfleet.automation.project import ensure_project
from metalfleet.automation.runner import Event, Finished, Runner, Watch
from metalfleet.automation.state import SavedStack
from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.base.masking import maskable
from metalfleet.catalog.cache import cache_folder
from metalfleet.kube.apply import consequence_report
from metalfleet.kube.objects import dig
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.shared_process import PARALLEL
from metalfleet.kube.resources.state import OURS, resources_in, saved
from metalfleet.review.graph import mermaid
from metalfleet.review.model import Review
from metalfleet.review.revisions import stack_name
from metalfleet.stacks import settings_data, settings_file, stack_file
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.project_file import Project

OnEvent = Callable[[Event], object]
_NAME = re.compile(r"(?:\w[\w.-]*/){0,2}\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Result:
    stack: str
    steps: Mapping[str, int]
    """How many resources had each of Pulumi's operations, such as `update`. Empty if nothing changed."""
    review: Review | None = None
    """What `up` or `destroy` was expected to do."""
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """After `up`: by component. Secrets are `SecretStr`."""
    drift: Mapping[str, str] = field(default_factory=dict)
    """After `refresh`: each host, spoke or object that was edited by hand, and where."""

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} {op}" for op, count in self.steps.items()) or "no changes"


class Stack:
    """A stack of the Pulumi project in the folder `project`. Any number can run at once, one per thread.

    Every operation takes `on_event`, which is called in the caller's thread, and `cancel`, which any thread
    may set.

    :param env: Environment variables for this stack alone, such as `PULUMI_BACKEND_URL` and the passphrase.
    """

    def __init__(self, name: str, project: Path | str = ".", *, env: Mapping[str, str] | None = None) -> None:
        if not _NAME.fullmatch(name):
            raise Failure(f"{name!r} is not a stack's name; use letters, digits, '-', '_' and '.'")
        self.name, self.project = name, Path(project).resolve()
        self.file = Project.at(self.project).stack_file(name)
        self._runner = Runner(self.project, name, dict(env or {}))
        self._environment: Environment | None = None
        self._data: settings_data.SettingsData | None = None
        self._stored = b""

    def __repr__(self) -> str:
        return f"Stack({self.name!r}, {str(self.project)!r})"

    @classmethod
    def from_file(cls, file: Path | str, *, env: Mapping[str, str] | None = None) -> Self:
        """The stack of a file `Pulumi.NAME.yaml`. Its folder is made a project if it is none."""
        file = Path(file)
        stack = cls(stack_name(file), Project.of(file).folder, env=env)
        if file.name != stack.file.name:
            raise Failure(f"Pulumi finds a stack's file by its name; rename {file} to {stack.file.name}")
        stack_file.read(file)
        ensure_project(stack.project)
        return stack

    @classmethod
    def from_environment(
        cls, name: str, environment: Environment, *, env: Mapping[str, str] | None = None
    ) -> Self:
        """A stack built from models. The folder `environment.base` is made a project if it is none."""
        stack = cls(name, environment.base, env=env)
        stack._environment, stack._data = environment, settings_data.dump(environment)
        stack._runner.secrets = maskable(stack._data.secrets)
        ensure_project(stack.project)
        return stack

    def environment(self) -> Environment:
        """Its settings. Those in the project's files are read without the passphrase."""
        return self._environment or settings_file.environment_of(self.file)

    def preview(
        self,
        *,
        refresh: bool = False,
        destroy: bool = False,
        on_event: OnEvent | None = None,
        cancel: threading.Event | None = None,
    ) -> Review:
        """What `up`, or else `destroy`, would do. A refusal is among the consequences, and raises nothing."""
        if destroy:
            return previews.preview_destroy(self._runner)
        watch = Watch(on_event, cancel)
        with self._configured(watch):
            review = self._preview(watch, refresh)
        with suppress(Failure):  # The settings may come from somewhere that only Pulumi can read.
            return replace(review, graph=mermaid(self.environment(), review.changes))
        return review

    def up(
        self,
        *,
        stop_at: Level | None = None,
        reviewed: Review | str | None = None,
        refresh: bool = False,
        message: str | None = None,
        on_event: OnEvent | None = None,
        cancel: threading.Event | None = None,
    ) -> Result:
        """Preview, and apply unless that shows a reason to halt. Raises `DeferredError` if a change waits for a site.

        :param stop_at: Change nothing if a consequence is of this level or worse. By default `DISRUPTIVE`,
            unless `reviewed` is given. `REFUSED` accepts whatever is not refused.
        :param reviewed: Change nothing unless the consequences are those of this review or fingerprint.
        :param refresh: Find hand edits first, and repair them.
        :param message: What the stack's history says of this update.
        """
        watch = Watch(on_event, cancel)
        if stop_at is None and reviewed is None:
            stop_at = Level.DISRUPTIVE
        with self._configured(watch):
            review = _approved(self._preview(watch, refresh), stop_at, reviewed)
            flags = ["--refresh"] * refresh + [f"--message={message}"] * bool(message)
            with last_up.noting_failure(self._runner):
                run = self._apply("up", watch, *flags, variables=_limit(review, stop_at, reviewed))
        state = SavedStack(self._runner)
        if deferred := sites.deferred(state.resources):
            raise DeferredError(self.name, deferred, state.outputs())
        return Result(self.name, _steps(run), review, state.outputs())

    def last_message(self) -> str | None:
        """That of the last `up`. None if that failed or left a change for a site, or any run has followed it."""
        runs = json.loads(self._runner.command("stack", "history", "--json", "--page-size=1"))
        last: dict[str, str] = next(iter(runs), {})
        if (last.get("kind"), last.get("result")) != ("update", "succeeded"):
            return None
        state = self._runner.state(secrets=False)
        if _was_written_since(last["endTime"], state):
            return None
        resources = resources_in(state)
        return None if not resources or sites.deferred(map(saved, resources)) else last["message"]

    def refresh(self, *, on_event: OnEvent | None = None, cancel: threading.Event | None = None) -> Result:
        """Note hand edits in the state, so that the next `up` repairs them. It changes no cluster."""
        run = self._apply("refresh", Watch(on_event, cancel))
        ours = [each for each in SavedStack(self._runner).resources if each.type.startswith(OURS)]
        drift = {key: where for each in ours for key, where in each.inputs.get("drift", {}).items()}
        return Result(self.name, _steps(run), drift=drift)

    def destroy(
        self,
        *,
        stop_at: Level | None = None,
        reviewed: Review | str | None = None,
        on_event: OnEvent | None = None,
        cancel: threading.Event | None = None,
    ) -> Result:
        """Remove everything, or nothing if any part refuses. Only the parameters, as for `up`, halt it besides."""
        review = _approved(self.preview(destroy=True), stop_at, reviewed)
        run = self._apply("destroy", Watch(on_event, cancel), variables=_limit(review, stop_at, reviewed))
        return Result(self.name, _steps(run), review)

    def status(self, *, hosts: bool = False) -> health.Status:
        """Live health and drift. It changes nothing.

        :param hosts: Also fill in each row's `hosts`.
        """
        return health.status(self._runner, hosts=hosts)

    def recover(self, *, force: bool = False) -> list[str]:
        """Clear up after a killed run, and say what that took.

        :param force: Also clear a lock that was taken on another machine.
        """
        return recovery.recover(self._runner, force=force)

    def _preview(self, watch: Watch, refresh: bool) -> Review:
        try:
            return previews.preview(self._runner, watch, refresh=refresh)
        except NoSuchStackError:
            self._runner.command("stack", "init", "--no-select")
            return previews.preview(self._runner, watch, refresh=refresh)

    def _apply(
        self, verb: str, watch: Watch, *flags: str, variables: Mapping[str, str] | None = None
    ) -> Finished:
        arguments = (verb, "--yes", "--skip-preview", f"--parallel={PARALLEL}", *flags)
        return self._runner.operation(*arguments, watch=watch, variables=variables).checked()

    @contextmanager
    def _configured(self, watch: Watch) -> Iterator[None]:
        """For as long as it lasts, the project holds this object's settings."""
        if self._data is None:
            if not self.file.is_file():
                raise NoSuchStackError(
                    f"there is no {self.file}; check the stack's name and the folder. "
                    "To remove everything, run `pulumi destroy`"
                )
            yield
            return
        lock = FileLock(
            cache_folder() / "locks" / hashlib.sha256(bytes(self.file)).hexdigest(), blocking=False
        )
        try:
            lock.acquire()
        except Timeout:
            raise LockedError(f"{self.name}: another run on this machine is using the stack") from None
        try:
            if not (watch.cancel and watch.cancel.is_set()):
                self._store(self._data)
            yield
        finally:
            lock.release()

    def _store(self, data: settings_data.SettingsData) -> None:
        file = settings_file.location(self.project, stack_name(self.file))
        if self.file.exists() and file.exists() and file.read_bytes() == self._stored:
            return
        if self.file.exists() and stack_file.own_keys(self.file) - {settings_file.KEY}:
            raise Failure(f"{self.file} has settings of its own; use from_file, or another name or folder")
        key = settings_file.new_key()
        try:
            self._runner.command("config", "set", "--secret", settings_file.KEY, stdin=key)
        except NoSuchStackError:
            self._runner.command("stack", "init", "--no-select")
            self._runner.command("config", "set", "--secret", settings_file.KEY, stdin=key)
        settings_file.write(file, key, data)
        self._stored = file.read_bytes()


def _was_written_since(ended: str, state: dict[str, Any]) -> bool:
    """A backend in a folder or a bucket has no history of a run that was killed."""
    written = dig(state, "deployment", "manifest", "time", default=ended)
    return bool(dig(state, "deployment", "pending_operations")) or (
        datetime.fromisoformat(written) - datetime.fromisoformat(ended) > last_up.LAST_SAVE
    )


def _approved(review: Review, stop_at: Level | None, reviewed: Review | str | None) -> Review:
    if refusals := review.at_least(Level.REFUSED):
        raise RefusedError("the change is refused", review, refusals)
    if stop_at and (found := review.at_least(stop_at)):
        raise StoppedError(f"the run stops at {stop_at.name.lower()}", review, found)
    expected = reviewed.fingerprint if isinstance(reviewed, Review) else reviewed
    if expected is not None and expected != review.fingerprint:
        reason = f"the consequences ({review.fingerprint}) are not those that were reviewed ({expected})"
        raise NotReviewedError(reason, review, review.consequences)
    return review


def _limit(review: Review, stop_at: Level | None, reviewed: Review | str | None) -> dict[str, str]:
    """The cluster can change after the preview, so the providers hold the line too."""
    limit = stop_at or Level.REFUSED
    if reviewed is not None:
        limit = min(limit, Level((review.worst or Level.NOTICE) + 1))
    return {consequence_report.STOP_AT: limit.name}


def _steps(run: Finished) -> dict[str, int]:
    summaries = [event["summaryEvent"] for event in run.events if "summaryEvent" in event]
    counts = Counter(summaries[-1].get("resourceChanges") or {}) if summaries else Counter()
    return {op: count for op, count in counts.items() if op != "same"}
