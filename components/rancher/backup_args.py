"""The settings of a Rancher's backups."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, PositiveInt

from metalfleet.base.model import Model, Problem
from metalfleet.base.versions import Versioned, numbers
from metalfleet.catalog import versions
from metalfleet.components.common.fields import (
    ChartRepository,
    Computable,
    Pem,
    Secret,
    Values,
    Version,
    matching,
    readable,
    reserved,
)

_SHORTEST_KEY = 20
_FILE = re.compile(
    r"(?P<name>[-.a-z\d]+)-(?P<cluster>[-a-f\d]{36})-(?P<time>\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d)(?P<zone>Z|[-+]\d\d-\d\d)"
    r"\.tar\.gz(\.enc)?"
)
_OURS = re.compile(r"metalfleet-(?P<version>\d+\.\d+\.\d+.*?)(-before-upgrade)?")
_CRON_FIELDS = {
    "minute": (0, 59, ""),
    "hour": (0, 23, ""),
    "day": (1, 31, ""),
    "month": (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    "weekday": (0, 6, "sun mon tue wed thu fri sat"),
}
_CRON_WORDS = re.compile(r"@(hourly|daily|midnight|weekly|monthly)|@every (?=\d)([1-9]\d*h)?([1-9]\d*m)?")
_RESERVED = {"s3": "use `backup.s3`", "persistence": "backups go to `backup.s3`, which outlives the cluster"}


def backup_name(rancher: str, *, before_upgrade: bool = False) -> str:
    """It starts the name of each file, and so tells which Rancher can take that file up."""
    return f"metalfleet-{re.sub('[^-.a-z0-9]', '-', rancher.lower())}{'-before-upgrade' * before_upgrade}"


class BackupFile(NamedTuple):
    """What the name of a file tells."""

    taken: datetime
    rancher: str | None
    """The version. None for a backup that metalfleet did not schedule."""
    cluster: str
    """The uid of the cluster that it was taken on."""

    @classmethod
    def named(cls, file: str) -> Self:
        if not (found := _FILE.fullmatch(file)):
            raise ValueError(
                f"{file!r} is not the name of a backup; copy one from `metalfleet status` or the bucket, with no folder"
            )
        zone = found["zone"][0] + found["zone"][1:].replace("-", ":")
        taken = datetime.strptime(found["time"] + zone, "%Y-%m-%dT%H-%M-%S%z").astimezone(UTC)
        ours = _OURS.fullmatch(found["name"])
        return cls(taken, ours["version"] if ours else None, found["cluster"])


def _file(name: str) -> str:
    BackupFile.named(name)
    return name


def _schedule(text: str) -> str:
    if _CRON_WORDS.fullmatch(text):
        return text
    if len(fields := text.split()) != len(_CRON_FIELDS):
        raise ValueError(
            f'{text!r} is not a schedule; give cron\'s five fields, such as "0 2 * * *", or "@every 6h"'
        )
    for field, (what, (low, high, names)) in zip(fields, _CRON_FIELDS.items(), strict=True):
        values = {str(each).zfill(width): each for each in range(low, high + 1) for width in (1, 2)}
        values |= {name: number for number, name in enumerate(names.split(), low)}
        for part in field.lower().split(","):
            found = re.fullmatch(r"(?:[*?]|(\w+)(?:-(\w+))?)(?:/[1-9]\d*)?", part)
            ends = [values.get(each, -1) for each in found.groups() if each] if found else [-1]
            if -1 in ends or ends != sorted(ends):
                raise ValueError(f"{part!r} is no {what} of a schedule; those go from {low} to {high}")
    return " ".join(fields)


def _endpoint(value: Any) -> Any:
    if isinstance(value, str) and "@" in value:
        raise ValueError("holds a login, which the cluster would show; use `accessKey` and `secretKey`")
    if isinstance(value, str) and value.startswith("http://"):
        raise ValueError("rancher-backup speaks only HTTPS; give the store's TLS port, and its `ca`")
    return value.removeprefix("https://").rstrip("/") if isinstance(value, str) else value


class BackupS3Args(Model):
    """A bucket that exists, in any S3-compatible store."""

    endpoint: Computable[
        Annotated[
            str,
            BeforeValidator(_endpoint),
            matching(r"([-.\w]+|\[[:a-fA-F\d]+\])(:\d+)?", "a host, such as s3.eu-west-1.amazonaws.com"),
        ]
    ]
    bucket: Computable[Annotated[str, matching(r"[-.\w]+", "the name of a bucket", limit=63)]]
    folder: Annotated[str, matching(r"[-.\w]+(/[-.\w]+)*", "a folder, such as prod/rancher")] | None = None
    region: Annotated[str, matching(r"[-\w]+", "a region")] | None = None
    access_key: Secret | None = None
    secret_key: Secret | None = None
    """Leave both out to use the IAM role of the node or the pod."""
    ca: Pem | None = None
    """The private CA of the endpoint."""

    def problems(self) -> Iterator[Problem]:
        yield from self.paired("access_key", "secret_key")


class RestoreArgs(Model):
    """Consent to put Rancher back to one backup. It is done once; take it out afterwards."""

    file: Annotated[str, AfterValidator(_file)]
    """In `s3`, as `metalfleet status` shows it."""
    prune: bool = True
    """Delete what was made since the backup. Nothing is pruned on a cluster that has no Rancher yet."""
    attempt: PositiveInt = 1
    """Raise it to restore the same file on the same cluster again."""

    @property
    def rancher(self) -> str | None:
        return BackupFile.named(self.file).rancher


class BackupArgs(Model):
    """Encrypted backups of Rancher, by upstream's rancher-backup. See [backups](rancher-backups.md)."""

    s3: BackupS3Args
    encryption_key: Secret
    """Random text, as from `openssl rand -base64 32`. No backup can be restored without it."""
    previous_encryption_keys: tuple[Secret, ...] = ()
    """Those that older backups were made with."""
    schedule: Annotated[str, AfterValidator(_schedule)] = "0 2 * * *"
    """In cron's form, in UTC."""
    retention: PositiveInt = 14
    """How many scheduled backups of this Rancher version to keep."""
    restore: RestoreArgs | None = None
    version: Version | None = None
    """Of both charts. By default, one that fits Rancher's minor version."""
    repository: ChartRepository | None = None
    values: Values = {}
    """Extra values of the rancher-backup chart."""
    adopt: bool = False
    """Manage the Helm release `cattle-resources-system/rancher-backup` that the cluster has."""

    def chart(self, rancher: str) -> Versioned:
        fitting = versions.RANCHER_BACKUP.get("{}.{}".format(*numbers(rancher)), "")
        return Versioned("backup.version", self.version and self.version.removeprefix("v"), fitting)

    def problems(self) -> Iterator[Problem]:
        if (key := readable(self.encryption_key)) is not None and len(key.strip()) < _SHORTEST_KEY:
            yield Problem("encryptionKey", "is too short; use the output of `openssl rand -base64 32`")
        yield from reserved("values", self.values, _RESERVED)

    def misfits(self, rancher: str) -> Iterator[Problem]:
        """With that version of Rancher. Its charts for 2.15 are numbered 110, those for 2.14 109, and so on."""
        series, chart = numbers(rancher)[1] + 95, self.chart(rancher).value
        if not chart:
            yield Problem(
                "version", f"is required for Rancher {rancher}; name a chart that starts with {series}"
            )
        elif numbers(chart)[0] != series:
            yield Problem(
                "version", f"{chart} does not fit Rancher {rancher}; use {series}.x, or leave it out"
            )
        if (taken_of := self.restore and self.restore.rancher) and backup_name(taken_of) != backup_name(
            rancher
        ):
            yield Problem(
                "restore.file",
                f"is a backup of Rancher {taken_of}, not {rancher}; set Rancher's `version` to that or, if this "
                "restore is done, take `restore` out",
            )
