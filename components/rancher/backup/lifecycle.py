"""Which changes to the backup operator and its keys are safe."""

from collections.abc import Iterator

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import Versioned, numbers
from metalfleet.components.rancher import releases
from metalfleet.components.rancher.backup.objects import ENCRYPTION, ENCRYPTION_FILE, key_names
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import SECRET, Ref, dig, secret_text
from metalfleet.kube.resources.guard import GuardLifecycle

_KEY = "backup.encryptionKey"


class OperatorSettings(Settings):
    rancher: str
    chart: Versioned


class OperatorLifecycle(GuardLifecycle):
    """The chart follows Rancher to another minor version, and otherwise moves only by name."""

    settings: OperatorSettings

    def assess(self, change: Change[OperatorSettings]) -> Iterator[Consequence]:
        old, new = change.old, change.new
        if new is None:
            return
        if old and numbers(old.rancher)[:2] == numbers(new.rancher)[:2]:
            yield from new.chart.refusals(old.chart.value)
        if self.online and old != new and (supported := releases.kubernetes_minors(new.rancher)):
            minor = numbers(self.api.request("GET", "/version")["gitVersion"])[1]
            if minor < supported[0]:
                reason = f"its chart for Rancher {new.rancher} needs Kubernetes 1.{supported[0]}; upgrade that first"
                yield refusal("backup", reason)


class BackupSecretLifecycle(SetLifecycle):
    """A new login is harmless, as the same `up` takes a backup with it."""

    rules = {SECRET.kind: {f"data.{ENCRYPTION_FILE}": ASSESSED, f"data.* {DELETED}": HARMLESS}}

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        _, new, live = change.of(SECRET)
        if new is None or Ref.of(new) != ENCRYPTION or not change.secret_changed:
            return
        was = key_names(secret_text(live, ENCRYPTION_FILE) or "")
        now = key_names(dig(new, "stringData", ENCRYPTION_FILE))
        if not (was and now):
            yield Consequence(
                Level.NOTICE, "a backup can be restored only while its key is among the keys", _KEY
            )
        elif was[0] not in now:
            reason = "the backups so far need the old key; add that to `previousEncryptionKeys`"
            yield refusal(_KEY, reason)
        elif {*was} - {*now}:
            effect = "loses a key, without which the backups that were made with it cannot be restored"
            yield Consequence(Level.DISRUPTIVE, effect, "backup.previousEncryptionKeys")
