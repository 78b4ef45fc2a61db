"""How versions are ordered, and which changes of version may be made."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from metalfleet.base.consequence import Consequence, refusal

_REVISION = re.compile(r"[-+](?:rke2r|k3s)(\d+)")
_PRERELEASE = re.compile(r"\d-(alpha|beta|rc)[-.]?(\d*)")
_STAGES = ("alpha", "beta", "rc")


class Versioned(NamedTuple):
    """A version that a setting may name, and that the catalog supplies otherwise."""

    setting: str
    """As the user writes it, such as `certManager.version`."""
    named: str | None
    default: str
    forward_only: bool = False
    one_minor: bool = False
    """Upstream supports no upgrade that skips a minor version."""

    @property
    def value(self) -> str:
        return self.named or self.default

    def refusals(self, current: str | None) -> Iterator[Consequence]:
        """Why what runs `current` cannot go to this version."""
        if current is None or current.removeprefix("v") == self.value.removeprefix("v"):
            return
        was, now = order(current), order(self.value)
        if self.named is None:
            yield refusal(
                self.setting,
                f'{current} is installed, but the default is now {self.default}; set it to "{current}" to '
                f'keep that, or to "{self.default}" to change',
            )
        elif (self.forward_only or self.one_minor) and now < was:
            yield refusal(
                self.setting, f"{self.value} is a downgrade from {current}; keep that or go forward"
            )
        elif self.one_minor and now[:2] > (was[0], was[1] + 1):
            yield refusal(
                self.setting,
                f"{current} to {self.value} skips a minor version; go to {was[0]}.{was[1] + 1} first",
            )


def numbers(version: str) -> tuple[int, ...]:
    """Major, minor and patch, whatever comes before or after them; zeros where there is no such part."""
    found = re.search(r"(\d+)\.(\d+)(?:\.(\d+))?", version)
    return tuple(int(part or 0) for part in found.groups()) if found else (0, 0, 0)


def order(version: str) -> tuple[int, ...]:
    """A key that sorts releases: `numbers`, then RKE2's or K3s's revision, then a prerelease before its release.

    A version that names no revision is the first.
    """
    revision, early = _REVISION.search(version), _PRERELEASE.search(version)
    stage = (_STAGES.index(early[1]), int(early[2] or 0)) if early else (len(_STAGES), 0)
    return (*numbers(version), int(revision[1]) if revision else 1, *stage)
