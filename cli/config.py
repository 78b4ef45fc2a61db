"""`metalfleet config`"""

import argparse
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.base.masking import MASK
from metalfleet.cli.options import add_stack, stack_file
from metalfleet.cli.table import columns
from metalfleet.stacks import in_clear
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.includes.layered import Layered, read
from metalfleet.stacks.includes.merge import shown
from metalfleet.stacks.project_file import Project

_MAY_BE_SECRET = re.compile(r"(?i)password|passphrase|token|secret|key$|userData|nmstate|cloudConfig")
_WIDTH = 60


class Row(NamedTuple):
    key: str
    value: Any
    source: str
    overrides: list[str]
    removed: bool = False


def arguments(parser: argparse.ArgumentParser) -> None:
    add_stack(parser)
    parser.add_argument(
        "key", nargs="?", default="", metavar="KEY", help="only this, such as bareMetal.ironic"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with nothing cut")


def run(options: argparse.Namespace) -> int:
    file, wanted = stack_file(options.stack), shown([options.key])
    rows = [
        row
        for row in _rows(read(file), Project.of(file))
        if not wanted or f"{row.key}.".startswith((f"{wanted}.", f"{wanted}["))
    ]
    if wanted and not rows:
        raise Failure(f"no file sets {wanted}; without a key, this command lists all that are set")
    if options.json:
        print(json.dumps([row._asdict() for row in rows], indent=2))
    else:
        print(columns([("KEY", "VALUE", "FROM"), *map(_cells, rows)]))
    return 0


def _rows(config: Layered, project: Project) -> Iterator[Row]:
    """Also for settings that have mistakes, which is when one most wants to know where a value is from."""
    secrets = None
    with suppress(Failure):
        secrets = set(in_clear.places(Environment.from_config(config, project.base), config))
    for place, address, node in config.root.walk():
        if isinstance(value := node.value, dict | list) and value:
            continue
        is_text = isinstance(value, str)
        if (
            isinstance(value, SecretStr)
            or place in (secrets or ())
            or (_MAY_BE_SECRET.search(str(place[-1])) and not isinstance(value, bool | None))
            or (is_text and secrets is None and "\n" in value)
            or (is_text and re.search(r"^\{|://[^/]*@", value))
            or {"data", "stringData"} & {*place}
        ):
            value = MASK
        yield Row(shown(address), value, str(node.origin), [*map(str, node.hides)])
    for address, origin in config.removed.items():
        yield Row(shown(address), None, str(origin), [], removed=True)


def _cells(row: Row) -> tuple[str, str, str]:
    text = row.value if isinstance(row.value, str) and row.value.isprintable() else json.dumps(row.value)
    text = "(removed)" if row.removed else text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..."
    return row.key, text, "; over ".join([row.source, *row.overrides])
