"""How versions are ordered, and which changes of version may be made."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from semver import Version

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.errors import Failure

_REVISION = re.compile(r"[-+](?:rke2r|k3s)(\d+)")
_PRERELEASE = re.compile(r"\d-(alpha|beta|rc)[-.]?(\d*)")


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
        if self.named is None:
            yield refusal(
                self.setting,
                f'{current} is installed, but the default is now {self.default}; set it to "{current}" to '
                f'keep that, or to "{self.default}" to change',
            )
        elif self.forward_only or self.one_minor:
            yield from (refusal(self.setting, reason) for reason in self._missteps(current))

    def _missteps(self, current: str) -> Iterator[str]:
        if not _release(current):
            yield f"{current} is installed, which is no release, so this may be a downgrade; install one first"
        elif (now := order(self.value)) < (was := order(current)):
            yield f"{self.value} is a downgrade from {current}; keep that or go forward"
        elif self.one_minor and now[:2] > (was[0], was[1] + 1):
            yield f"{current} to {self.value} skips a minor version; go to {was[0]}.{was[1] + 1} first"


def _release(version: str) -> Version | None:
    """Without its suffixes, which vendors spell as they like. A bare number is rather a commit."""
    core = re.split("[-+]", version.strip().removeprefix("v"))[0]
    try:
        return Version.parse(core, optional_minor_and_patch=True) if "." in core else None
    except ValueError:
        return None


def numbers(version: str) -> tuple[int, int, int]:
    """For what a release can do. A development build, such as `master-head`, has zeros: test with `any`."""
    release = _release(version)
    return (release.major, release.minor, release.patch) if release else (0, 0, 0)


def order(version: str) -> tuple[int, int, int, int, Version]:
    """A key that sorts releases: `numbers`, then RKE2's or K3s's revision, then a prerelease before its release.

    A version that names no revision is the first.
    """
    if not (release := _release(version)):
        raise Failure(f"{version!r} is no version, so it cannot be compared; use one such as v1.2.3")
    if early := _PRERELEASE.search(version):
        # Semantic versioning would put rc10 before rc9.
        release = release.replace(prerelease=f"{early[1]}.{int(early[2] or 0)}")
    revision = _REVISION.search(version)
    return (*numbers(version), int(revision[1]) if revision else 1, release)
