"""The password of the `admin` that Rancher makes itself, under a name that nobody knows beforehand."""

from collections.abc import Iterator
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.masking import MASK
from metalfleet.components.rancher.content.users import (
    HASHED,
    OLD_PASSWORD,
    hashed_data,
    new_salt,
    unsupported_passwords,
)
from metalfleet.components.rancher.kinds import PASSWORDS, USER, setting
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import SECRET, Ref, dig
from metalfleet.kube.resources.hook import HookLifecycle

_FIRST_ADMIN = "authz.management.cattle.io/bootstrapping=admin-user"
_SUBJECT = "user admin"
_GONE = "the admin that Rancher made has been deleted; take out `adminPassword`"


class AdminPassword(Settings):
    password: Any


class AdminPasswordHook(HookLifecycle):
    """Removal leaves the password as it is."""

    settings: AdminPassword

    def on_apply(self) -> list[str]:
        return [f"writes the hash of admin's password to its Secret in {PASSWORDS}"]

    def assess(self, change: Change[AdminPassword]) -> Iterator[Consequence]:
        if change.new is None:
            yield Consequence(Level.NOTICE, "keeps its password, which is no longer put back", _SUBJECT)
            return
        version = setting(self.api, "server-version") if self.online else ""
        if reason := unsupported_passwords(version):
            yield refusal(_SUBJECT, reason)
        elif version and self._secret() is None and self.api.list(USER, metadata_only=True):
            yield refusal(_SUBJECT, _GONE)
        elif not self._is_set() if version and change.new.password != MASK else change.old != change.new:
            yield Consequence(Level.DISRUPTIVE, OLD_PASSWORD, _SUBJECT)

    def verify(self) -> None:
        if not self._is_set():
            raise Pending("admin has another password than `adminPassword`; `up` puts it back")

    def apply(self) -> None:
        if (ref := self._secret()) is None:
            raise Failure(_GONE)
        if not self._is_set():
            data = hashed_data(self.settings.password, new_salt())
            written = SECRET.new(ref.name, ref.namespace, annotations=HASHED, data=data)
            self.api.apply(written, manager="metalfleet-admin-password")

    def _secret(self) -> Ref | None:
        admins = self.api.list(USER, labels=_FIRST_ADMIN, metadata_only=True)
        return SECRET.ref(admins[0]["metadata"]["name"], PASSWORDS) if admins else None

    def _is_set(self) -> bool:
        ref = self._secret()
        data = dig(ref and self.api.get(ref), "data", default={})
        return "salt" in data and hashed_data(self.settings.password, data["salt"]).items() <= data.items()
