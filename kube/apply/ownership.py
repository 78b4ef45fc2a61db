"""The marks that say which stack, and which of its sets, an object belongs to."""

import hashlib
from typing import NamedTuple

from metalfleet.kube.objects import MANAGER, Object, annotation, dig, label

OWNER = "metalfleet.io/owner"
"""Label: a random token that only one stack's state holds, a dot, and a hash of the set's name."""
ADOPTED = "metalfleet.io/adopted"
"""Annotation: the object was there before the stack, so it stays when the stack lets go of it."""
RELEASED = "released"
"""The owner of what a stack made and left behind. Any stack may take it without being told to adopt."""


class Owner(NamedTuple):
    token: str
    set_name: str

    @property
    def mark(self) -> str:
        return f"{self.token}.{hashlib.sha256(self.set_name.encode()).hexdigest()[:12]}"

    @property
    def manager(self) -> str:
        """Its field manager, on an object that it shares."""
        return f"{MANAGER}-{self.mark}"

    def patchers(self, obj: Object | None) -> set[str]:
        """The field managers of this stack's sets that share the object."""
        managers = (each["manager"] for each in dig(obj, "metadata", "managedFields", default=[]))
        return {name for name in managers if name.startswith(f"{MANAGER}-{self.token}.")}

    def same_stack(self, obj: Object) -> bool:
        return str(label(obj, OWNER)).partition(".")[0] == self.token


def is_adopted(obj: Object) -> bool:
    return annotation(obj, ADOPTED) is not None


def release_patch(obj: Object) -> Object:
    """The merge patch that lets go of an object and leaves it in place."""
    owner = None if is_adopted(obj) else RELEASED
    return {"metadata": {"labels": {OWNER: owner}, "annotations": {ADOPTED: None}}}
