"""Writes the stack file and the inventories that adopt an estate."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import yaml

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.inventory.write import as_yaml
from metalfleet.stacks.discovery.estate import Estate
from metalfleet.stacks.discovery.survey import Data
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.stack_file import PREFIX


def files_of(estate: Estate, clusters: Mapping[str, Data], file: Path) -> dict[Path, str]:
    """The text of the stack file, and of an inventory for each `bareMetal`. The stack file comes last."""
    texts, config = {}, dict[str, object]({f"{PREFIX}clusters": dict(clusters)})
    for key, entries in estate.components.items():
        written = [dict(each) for each in entries]
        for entry in written if key == "bareMetal" else ():
            name = f"hosts.{file.stem.removeprefix('Pulumi.')}.{entry['name']}.yaml"
            texts[file.with_name(name)], entry["hosts"] = as_yaml(entry["hosts"]), name
        config[PREFIX + key] = written if written[1:] else written[0]
    return texts | {file: yaml.dump({"config": config}, Dumper=_Dumper, sort_keys=False, allow_unicode=True)}


class _Dumper(yaml.SafeDumper):
    """Pulumi's YAML reader takes more words for numbers than this library does, such as 1e3 and 0o7."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_risky = text[:1] in "+-.0123456789" or text.lower() in ("y", "n")
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if is_risky else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def require_new(*files: Path) -> None:
    if taken := [str(each) for each in files if os.path.lexists(each)]:
        raise Failure(
            f"{', '.join(taken)} exists, and nothing is overwritten; choose another --stack or --into"
        )


def save(texts: Mapping[Path, str]) -> None:
    """Each file whole or not at all: half an inventory reads as hosts to remove."""
    require_new(*texts)
    try:
        for file, text in texts.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                (draft := Path(folder, "draft")).write_text(text, encoding="utf-8")
                draft.replace(file)
    except OSError as error:
        raise Failure(f"cannot write {error.filename}: {error.strerror}") from None


def mistakes_in(file: Path) -> list[str]:
    """What `check` would say. Parts that are each valid can still clash."""
    try:
        return [str(each) for each in Environment.from_file(file).unworkable()]
    except Failure as failure:
        return str(failure).splitlines()
