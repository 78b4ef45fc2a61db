"""Reads the kubeconfigs of spokes: one spoke's, a folder of them, or one with a context for each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import SecretStr, WithJsonSchema

from metalfleet.base.computed import is_output
from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, Problem, invalid, reading, repeats
from metalfleet.components.common.fields import SECURE, Ciphertext, Secret, readable
from metalfleet.components.ocm_fleet.fields import ARN
from metalfleet.components.ocm_fleet.kubeconfigs import Kubeconfig

T = TypeVar("T")
_SUFFIXES = r"(\.(kubeconfig|config|conf|yaml|yml|json|txt))+$"
_NOT_KUBECONFIGS = r"\..*|readme.*|thumbs\.db|desktop\.ini|.*(~|\.(md|crt|key|pem|token|bak|orig|lock))"
_LONGEST_NAME = 63
MAX_SPOKES = 5000
TOO_MANY = f"is more than {MAX_SPOKES:,} spokes, the limit; share them out among several hubs"


class HeldKubeconfig(Model):
    """A kubeconfig that has been read."""

    text: Secret
    file: str | None = None
    first_context: str = ""
    """Known even where the text is encrypted, since it may be the spoke's ARN."""

    @classmethod
    def of(cls, config: Kubeconfig) -> Self:
        file = str(config.file) if config.file else None
        return cls(text=SecretStr(config.text), file=file, first_context=config.contexts[0])

    def opened(self) -> Kubeconfig | None:
        """None while it is encrypted."""
        text = readable(self.text)
        return None if text is None else Kubeconfig(text, Path(self.file) if self.file else None)


class Found(Model):
    name: str
    origin: str
    """The file or context, for messages."""
    kubeconfig: HeldKubeconfig
    context: str | None = None


def spoke_name(text: str) -> str:
    """A file's or context's name as a DNS label. Of an EKS ARN only the cluster's name counts."""
    arn = re.fullmatch(ARN, text)
    return re.sub(r"[^a-z0-9]+", "-", (arn[2] if arn else text).lower()).strip("-")


def _in_folder(folder: Path) -> Iterator[Found | Problem]:
    files = [
        each
        for each in folder.iterdir()
        if not (each.is_dir() or re.fullmatch(_NOT_KUBECONFIGS, each.name.lower()))
    ]
    for file in sorted(_within_limit(files, folder)):
        try:
            name = spoke_name(re.sub(_SUFFIXES, "", file.name.lower()))
            yield Found(name=name, origin=file.name, kubeconfig=HeldKubeconfig.of(Kubeconfig.load(str(file))))
        except Failure as failure:
            yield Problem("", f"{file.name}: {failure}")


def _within_limit(spokes: list[T], path: Path) -> list[T]:
    if len(spokes) > MAX_SPOKES:
        raise Failure(f"{path} {TOO_MANY}")
    return spokes


def discover(path: Path) -> tuple[Found, ...]:
    if path.is_dir():
        results = list(_in_folder(path))
    else:
        config = Kubeconfig.load(str(path))
        held = HeldKubeconfig.of(config)
        results = [
            Found(name=spoke_name(each), origin=each, kubeconfig=held, context=each)
            for each in _within_limit(config.contexts, path)
        ]
    if not results:
        # As in a fresh clone, where the files are ignored by git. Going on would unjoin every spoke.
        raise Failure(f"{path} holds no kubeconfig; put them there")
    found = [each for each in results if isinstance(each, Found)]
    problems = [each for each in results if isinstance(each, Problem)]
    problems += [
        Problem("", f"{each.origin}: a spoke's name needs 1 to {_LONGEST_NAME} letters or digits; rename it")
        for each in found
        if not 0 < len(each.name) <= _LONGEST_NAME
    ]
    problems += [
        Problem("", f"{found[first].origin} and {found[i].origin} are both {found[i].name}; rename one")
        for i, first in repeats(each.name for each in found)
    ]
    if problems:
        raise invalid(problems)
    return tuple(found)


def _spokes_from(value: Any, base: Path) -> tuple[Found, ...]:
    if not isinstance(value, str | Path) or not value:
        raise ValueError("must be the path of a kubeconfig, or of a folder of them")
    try:
        return discover(base / Path(value).expanduser())
    except (Failure, OSError) as failure:
        raise ValueError(str(failure)) from None


def _kubeconfig(value: Any, base: Path) -> HeldKubeconfig:
    if isinstance(value, Ciphertext) or is_output(value):
        return HeldKubeconfig(text=value)
    if not isinstance(value, str | Path | SecretStr):
        raise ValueError("must be a path, or the file's text set with `pulumi config set --secret --path`")
    try:
        source = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        return HeldKubeconfig.of(Kubeconfig.load(source, base))
    except Failure as failure:
        raise ValueError(str(failure)) from None


_TEXT = {"type": "string"}
SpokesFrom = Annotated[tuple[Found, ...] | None, reading(_spokes_from), WithJsonSchema(_TEXT)]
"""Given as a path."""
KubeconfigSetting = Annotated[
    HeldKubeconfig | None, reading(_kubeconfig), WithJsonSchema({"anyOf": [_TEXT, SECURE]})
]
"""Given as a path or a secret."""
