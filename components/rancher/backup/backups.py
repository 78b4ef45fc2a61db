"""The scheduled backups, and the one before each upgrade."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.components.rancher.backup import history, scope
from metalfleet.components.rancher.backup.objects import BACKUP, OPERATOR, PURPOSE, error_of
from metalfleet.components.rancher.backup_args import backup_name
from metalfleet.components.rancher.kinds import SERVER, setting
from metalfleet.kube.apply.drift import differing_paths
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.edits import ASSESSED, DELETED
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import Object, Ref, dig
from metalfleet.kube.resources import reclaiming
from metalfleet.kube.resources.hook import HOOK_KIND, HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_SCHEDULED, _BEFORE_UPGRADE = "schedule", "before-upgrade"
_SUBJECT = "Rancher's backups"
_GRACE = timedelta(hours=1)


def can_back_up(api: "Api") -> bool:
    return bool(api.get(OPERATOR) and api.get(scope.OURS))


def _ours(api: "Api", purpose: str) -> list[Object]:
    return api.list(BACKUP, labels=f"{PURPOSE}={purpose}")


def _take(api: "Api", purpose: str, backup: Object, timeout: int) -> str:
    """Returns the file. The operator acts at once only on a new Backup; deleting one deletes no file."""
    for earlier in _ours(api, purpose):
        api.delete(Ref.of(earlier))
    api.apply(backup)

    def uploaded() -> str:
        live = api.get(Ref.of(backup))
        if file := dig(live, "status", "filename"):
            return str(file)
        if error := error_of(live):
            raise Failure(f"Rancher could not be backed up: {error}; check `backup.s3`, and run `up` again")
        raise Pending(f"{OPERATOR} has not finished {Ref.of(backup)}")

    return until("a backup of Rancher", timeout, uploaded)


class Backups(Settings):
    rancher: str
    storage: dict[str, Any]
    timeout: int

    def backup(self, name: str, purpose: str, **spec: Any) -> Object:
        spec |= {"resourceSetName": scope.OURS.name, **self.storage}
        return BACKUP.new(name, labels={PURPOSE: purpose}, spec=spec)


class Upgrade(Backups):
    restore: str | None = None

    def shown(self) -> dict[str, Any]:
        """The schedule shows the same."""
        return {}


class BeforeUpgradeHook(HookLifecycle):
    """It comes before the operator's own upgrade, since each operator fits one minor version of Rancher."""

    settings: Upgrade

    def on_apply(self) -> list[str]:
        return ["if Rancher is about to change its version, makes a Backup that no retention deletes"]

    def _leaving(self) -> str | None:
        """The version that is about to be upgraded. None once the new one has started, and changed the data."""
        api, wanted, restore = self.api, self.settings.rancher, self.settings.restore
        if not (api.get(SERVER) and (record := history.deployed(api))):
            return None
        ran = str(record.content()["chart"]["metadata"]["version"]).removeprefix("v")
        if wanted in (ran, setting(api, "server-version").removeprefix("v")):
            return None
        return None if restore and history.decides_version(api, restore) else ran

    def assess(self, change: Change[Upgrade]) -> Iterator[Consequence]:
        old, new = change.old, change.new
        is_edited = old and new and old.rancher != new.rancher and not new.restore
        if new and (self._leaving() if self.online else is_edited):
            effect = "is backed up before the upgrade; to go back, name that file in `backup.restore`"
            yield Consequence(Level.NOTICE, effect, "Rancher")

    def verify(self) -> None:
        """An upgrade that is tried again gets a fresh backup."""
        if self._leaving():
            raise Pending(f"the upgrade to {self.settings.rancher} has not finished")

    def apply(self) -> None:
        if ran := self._leaving():
            backup = self.settings.backup(backup_name(ran, before_upgrade=True), _BEFORE_UPGRADE)
            say(
                f"backed up Rancher {ran} to {_take(self.api, _BEFORE_UPGRADE, backup, self.settings.timeout)}"
            )

    def health(self) -> dict[str, State]:
        file = dig(next(iter(_ours(self.api, _BEFORE_UPGRADE)), None), "status", "filename")
        return {"backup before the last upgrade": State("kept", done=True, message=file)} if file else {}


class Schedule(Backups):
    schedule: str
    retention: int

    def shown(self) -> dict[str, Any]:
        return {"schedule": self.schedule, "retention": self.retention, **self.storage["storageLocation"]}

    @property
    def place(self) -> list[Any]:
        return [
            dig(self.storage, "storageLocation", "s3", key) for key in ("endpoint", "bucketName", "folder")
        ]


class ScheduleHook(HookLifecycle):
    """Every edit takes a backup, which is the only proof that the store and its login work."""

    settings: Schedule
    rules = {HOOK_KIND.kind: {DELETED: ASSESSED}}

    @property
    def _backup(self) -> Object:
        settings = self.settings
        return settings.backup(
            backup_name(settings.rancher),
            _SCHEDULED,
            schedule=settings.schedule,
            retentionCount=settings.retention,
        )

    def on_apply(self) -> list[str]:
        return [f"writes {scope.OURS}", f"makes {Ref.of(self._backup)} anew, which takes a backup at once"]

    def on_delete(self) -> list[str]:
        return [f"deletes metalfleet's Backups and {scope.OURS}, and no file"]

    def assess(self, change: Change[Schedule]) -> Iterator[Consequence]:
        old, new = change.old, change.new
        if new is None:
            effect = "stop; the files stay in the bucket, and need their encryption key to be restored"
            yield Consequence(Level.DISRUPTIVE, effect, _SUBJECT)
            return
        live = self.api.get(Ref.of(self._backup)) if self.online else None
        # After a lost state, only the cluster knows how many are kept.
        kept = max(old.retention, dig(live, "spec", "retentionCount", default=0)) if old else 0
        if old and old.place != new.place:
            effect = "go to another place; the files so far stay where they are, and are no longer rotated"
            yield Consequence(Level.NOTICE, effect, _SUBJECT)
        elif new.retention < kept:
            effect = f"all but the newest {new.retention} scheduled ones are deleted from the bucket"
            yield Consequence(Level.DESTRUCTIVE, effect, _SUBJECT)
        if trouble := _trouble(live):
            last = dig(live, "status", "lastSnapshotTs")
            effect = f"are {trouble}; {f'the last good one is from {last}' if last else 'none has worked'}"
            yield Consequence(Level.NOTICE, effect, _SUBJECT)

    def verify(self) -> None:
        """A store that is down holds up no `up`. `health` tells of it."""
        for wanted in (scope.our_resource_set(self.api), self._backup):
            if differing_paths(wanted, self.api.get(Ref.of(wanted)) or {}):
                raise Pending(f"{Ref.of(wanted)} is missing, or is not as declared")

    def apply(self) -> None:
        if reclaiming.current():
            # A new backup would rotate the oldest out, and a store that is down would hold the reclaim up.
            with suppress(Pending):
                self.verify()
                return
        self.api.apply(scope.our_resource_set(self.api))
        _take(self.api, _SCHEDULED, self._backup, self.settings.timeout)

    def delete(self) -> None:
        for backup in self.api.list(BACKUP, labels=PURPOSE, metadata_only=True):
            self.api.delete(Ref.of(backup))
        self.api.delete(scope.OURS)

    def health(self) -> dict[str, State]:
        live = self.api.get(Ref.of(self._backup))
        last, trouble = dig(live, "status", "lastSnapshotTs"), _trouble(live)
        good = f"{_age(last)} old: {dig(live, 'status', 'filename')}" if last else "there is none"
        if trouble or not last:
            message = "; ".join(
                filter(None, [error_of(live), f"the last good one is {good}" if last else good])
            )
            return {"backups": State(trouble or "missing", message=message)}
        return {"last good backup": State("good", done=True, message=good)}


def _trouble(live: Object | None) -> str | None:
    if error_of(live):
        return "failing"
    due = dig(live, "status", "nextSnapshotAt")
    return "overdue" if due and datetime.fromisoformat(due) + _GRACE < datetime.now(UTC) else None


def _age(time: str) -> str:
    minutes = max(0, (datetime.now(UTC) - datetime.fromisoformat(time)) // timedelta(minutes=1))
    hours = minutes // 60
    return f"{minutes} min" if hours < 2 else f"{hours} h" if hours < 48 else f"{hours // 24} days"
