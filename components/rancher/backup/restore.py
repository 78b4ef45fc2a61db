"""Restores a backup once, and has the stack take up what came back."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence
from metalfleet.base.errors import Failure
from metalfleet.components.rancher.backup import history, restore_effects, scope
from metalfleet.components.rancher.backup.objects import (
    BACKUP_NAMESPACE,
    OPERATOR,
    PURPOSE,
    RESTORE,
    error_of,
)
from metalfleet.components.rancher.backup_args import BackupFile
from metalfleet.components.rancher.kinds import SERVER
from metalfleet.components.rancher.server_values import ENVIRONMENT
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.ownership import OWNER, RELEASED, Owner
from metalfleet.kube.client.polling import Pending, concurrently, fetch
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import MANAGER, NAMESPACE, Object, Ref, dig, encode, label, merge
from metalfleet.kube.resources.hook import HOOK_KIND, HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_HALF_WAY = ("error restoring", "error pruning")
"""How the errors start that come after the operator has begun to write. Its next attempt often gets past them."""


class RestoreSettings(Settings):
    file: str | None = None
    attempt: int = 1
    prune: bool = True
    storage: dict[str, Any]
    owner: Any
    """The stack's token on the cluster."""
    secrets: list[Any]
    """The operator's own. A backup holds them too, with the login and the keys of its day."""
    secrets_set: str

    @property
    def name(self) -> str | None:
        return self.file and history.restore_name(self.file, self.attempt)

    def shown(self) -> dict[str, Any]:
        return {"restore": self.model_dump(include={"file", "attempt", "prune"})} if self.file else {}


class RestoreHook(HookLifecycle):
    """It is declared without a file too, to withdraw a Restore that a killed run left to retry for ever."""

    settings: RestoreSettings
    rules = {HOOK_KIND.kind: {DELETED: HARMLESS}}

    def on_apply(self) -> list[str]:
        restores = [
            f"unless {history.RECORD} has it as done, makes a Restore of {self.settings.file}",
            "then writes the operator's Secrets again, marks this stack's objects as its own, and resets their ledgers",
        ]
        return [*(restores if self.settings.file else ()), "deletes a Restore that an earlier run left"]

    def on_delete(self) -> list[str]:
        return ["deletes a Restore that has not finished"]

    @property
    def _is_due(self) -> bool:
        name = self.settings.name
        return name is not None and not history.is_done(self.api, name)

    def assess(self, change: Change[RestoreSettings]) -> Iterator[Consequence]:
        old, new = change.old, change.new
        if new and new.file and (self._is_due if self.online else new.name != (old and old.name)):
            yield from restore_effects.effects(self.cluster, BackupFile.named(new.file), prune=new.prune)

    def _restores(self) -> list[Object]:
        return self.api.list(RESTORE, labels=PURPOSE)

    def verify(self) -> None:
        if self._is_due or self._restores():
            raise Pending("a restore has not finished")

    def apply(self) -> None:
        for restore in self._restores():
            self._put_secrets_back()
            if _is_complete(restore) or not self._is_wanted(restore):
                self._end(restore)
            elif (error := error_of(restore)) and not error.startswith(_HALF_WAY):
                self._end(restore)
                raise Failure(
                    f"{self.settings.file} could not be read: {error}; check its name, `backup.s3`, and that its "
                    "key is `encryptionKey` or among `previousEncryptionKeys`"
                )
            else:
                raise Pending(f"{error or 'it is under way'}; see the log of {OPERATOR}")
        if self._is_due:
            self.api.apply(self._restore())
            raise Pending("it has begun")

    def delete(self) -> None:
        for restore in self._restores():
            self._end(restore)

    def _restore(self) -> Object:
        settings = self.settings
        # Upstream's migration: what a new cluster has is not in the backup, and must stay.
        prune = settings.prune and self.api.get(SERVER) is not None
        spec = {"backupFilename": settings.file, "prune": prune, **settings.storage}
        return RESTORE.new(str(settings.name), labels={PURPOSE: "restore"}, spec=spec)

    def _is_wanted(self, restore: Object) -> bool:
        if restore["metadata"]["name"] != self.settings.name:
            return False
        wanted = self._restore()["spec"]
        return all(restore["spec"].get(key) == wanted[key] for key in ("prune", "storageLocation"))

    def _put_secrets_back(self) -> None:
        mark = Owner(self.settings.owner, self.settings.secrets_set).mark
        for secret in self.settings.secrets:
            data = {key: encode(value) for key, value in secret["stringData"].items()}
            self.api.apply(
                merge(secret, {"metadata": {"labels": {OWNER: mark}}, "stringData": None, "data": data})
            )

    def _end(self, restore: Object) -> None:
        """The Restore goes last, so that the next run repeats all of this if it is cut short."""
        api, token = self.api, self.settings.owner
        file = BackupFile.named(restore["spec"]["backupFilename"])
        objects = scope.covered(api, restore_effects.resource_set(api, file))
        _take_over(api, objects, token)
        _reset_ledgers(api, objects, token)
        if _is_complete(restore):
            history.note_done(api, restore["metadata"]["name"], file.cluster)
        api.delete(Ref.of(restore))


def _is_complete(restore: Object) -> bool:
    return bool(dig(restore, "status", "restoreCompletionTs"))


def _take_over(api: "Api", objects: Mapping[Ref, Object], token: str) -> None:
    """What belonged to the stack that installed the backup's Rancher is now this one's. Other stacks keep theirs."""
    former = str(label(objects.get(ENVIRONMENT), OWNER) or token).partition(".")[0]
    if former in (token, RELEASED):
        return

    def mark(ref: Ref) -> None:
        live, changes = api.get(ref), dict[str, Any]()
        if (owner := label(live, OWNER) or "").startswith(f"{former}."):
            changes["labels"] = {OWNER: owner.replace(former, token, 1)}
        if live and Owner(former, "").patchers(live):
            changes["managedFields"] = [
                each | {"manager": each["manager"].replace(f"{MANAGER}-{former}.", f"{MANAGER}-{token}.")}
                for each in live["metadata"]["managedFields"]
            ]
        if changes:
            api.patch(ref, {"metadata": changes})

    theirs = Owner(former, "")
    marked = (ref for ref, obj in objects.items() if theirs.same_stack(obj) or theirs.patchers(obj))
    concurrently(mark, [ref for ref in marked if ref != ENVIRONMENT])
    mark(ENVIRONMENT)


def _reset_ledgers(api: "Api", objects: Mapping[Ref, Object], token: str) -> None:
    """A set whose ledger disagrees with Pulumi's state applies every member again, later in this same run."""
    for ledger in Ledger.of_stack(api, token, confirmed=True):
        refs = {
            ref
            for refs in ledger.members.values()
            for ref in refs
            if ref.namespace != BACKUP_NAMESPACE and ref != NAMESPACE.ref(BACKUP_NAMESPACE)
        }
        if not refs.isdisjoint(objects) or len(fetch(api, refs)) < len(refs):
            ledger._replace(digest="").write(api, Owner(token, ledger.name))
