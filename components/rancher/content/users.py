"""Local users and their passwords."""

import base64
import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import numbers
from metalfleet.components.rancher.content.args import UserArgs
from metalfleet.components.rancher.kinds import PASSWORDS, USER, adoption, setting
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle
from metalfleet.kube.apply.ownership import is_adopted
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import SECRET, Members, Object, Ref, annotation, dig, merge

HASHED = {"cattle.io/password-hash": "pbkdf2sha3512"}
OLD_PASSWORD = "can no longer log in with the old password"
_OUR_SALT = "metalfleet.io/salt"
"""Annotation: the salt that was last written from here. Rancher picks another for a user's own password."""


def password_hash(password: str, salt: bytes) -> bytes:
    return hashlib.pbkdf2_hmac("sha3_512", password.encode(), salt, 210_000, 32)


def new_salt() -> str:
    return base64.b64encode(os.urandom(32)).decode()


def hashed_data(password: str, salt: str) -> dict[str, str]:
    """The `data` of a password's Secret. The salt is in base64 too."""
    return {
        "password": base64.b64encode(password_hash(password, base64.b64decode(salt))).decode(),
        "salt": salt,
    }


def unsupported_passwords(version: str) -> str | None:
    is_old = (0, 0, 0) < numbers(version) < (2, 13)
    return f"Rancher {version} keeps passwords another way; upgrade to 2.13 first" if is_old else None


def user_members(users: Sequence[UserArgs]) -> Members:
    return {f"user {user.username}": _objects(user) for user in users}


def _objects(user: UserArgs) -> list[Object]:
    fields = user.to_dict("username", "display_name", "description", "enabled", "must_change_password")
    objects = [USER.new(user.object_name, annotations=adoption(user.id), **fields)]
    if user.password:
        objects.append(SECRET.new(user.object_name, PASSWORDS, stringData={"password": user.password}))
    return objects


class UserLifecycle(SetLifecycle):
    """Rancher's webhook hashes a password only once: applied again, plain text would be taken for the hash."""

    rules = {
        USER.kind: {
            "displayName description": HARMLESS,
            "mustChangePassword": Rule(
                Level.NOTICE, "`mustChangePassword` counts only at creation; set it in Rancher"
            ),
            "enabled": ASSESSED,
            DELETED: Rule(Level.IRREVERSIBLE, "is deleted with its tokens, and loses all access"),
        },
        SECRET.kind: {"data.*": ASSESSED, DELETED: HARMLESS, DROPPED: Rule(Level.DISRUPTIVE, OLD_PASSWORD)},
    }
    awaited = ()
    created_only = {USER.kind: [("mustChangePassword",)]}

    def desired(self, obj: Object, live: Object | None) -> Object:
        """A password that `write` did not hash stays as it is, so one that the user chose is no drift."""
        if "stringData" not in obj:
            return obj
        annotations = {key: value for key in (*HASHED, _OUR_SALT) if (value := annotation(live, key))}
        return SECRET.new(obj["metadata"]["name"], PASSWORDS, annotations=annotations, data=dig(live, "data"))

    def write(self, change: MemberChange, apply: Apply) -> None:
        user, *secrets = change.new
        apply(user, change.live.get(Ref.of(user)))
        for secret in secrets:
            live = change.live.get(Ref.of(secret))
            salt = dig(live, "data", "salt")
            if live is None or change.secret_changed:
                salt = new_salt()
            elif salt is None or salt != annotation(live, _OUR_SALT):
                apply(secret, live)
                continue
            data = hashed_data(secret["stringData"]["password"], salt)
            written = SECRET.new(secret["metadata"]["name"], PASSWORDS, annotations=HASHED, data=data)
            apply(merge(written, {"metadata": {"annotations": {_OUR_SALT: salt}}}), live)

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        if self.online:
            yield from self._clashes([member for member in change.members if member.new])
        for member in change.members:
            old, new, live = member.of(USER)
            if new is None:
                continue
            if new["enabled"] and dig(live, "enabled") is False:
                yield Consequence(Level.NOTICE, "is disabled in Rancher, and can log in again", member.key)
            elif old and old.get("enabled") and not new["enabled"]:
                yield Consequence(Level.DISRUPTIVE, "is disabled, and loses all access", member.key)
            elif old and member.secret_changed:
                yield Consequence(Level.DISRUPTIVE, OLD_PASSWORD, member.key)

    def _clashes(self, changes: Sequence[MemberChange]) -> Iterator[Consequence]:
        version = setting(self.api, "server-version") if changes else ""
        if not version:
            return
        ids = {each.get("username"): each["metadata"]["name"] for each in self.api.list(USER)}
        for change in changes:
            user = change.new[0]
            found, wanted = ids.get(user["username"]), user["metadata"]["name"]
            if len(change.new) > 1 and (reason := unsupported_passwords(version)):
                yield refusal(change.key, reason)
            elif found and found != wanted:
                yield refusal(change.key, f"exists already; set `id: {found}` to adopt it")
            elif found is None and is_adopted(user):
                yield refusal(change.key, "Rancher has no such user; check the username, or leave out `id`")
