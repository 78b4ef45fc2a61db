"""Writes hosts in our own CSV or YAML."""

import csv
import io
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from metalfleet.base.errors import Failure
from metalfleet.base.model import join_path
from metalfleet.components.bare_metal.hosts.bmc import with_scheme
from metalfleet.components.bare_metal.inventory.columns import (
    ESCAPED,
    FIELDS,
    JSON_CELLS,
    MAPPED_ONLY,
    without_formulas,
)
from metalfleet.components.bare_metal.inventory.listing import ListedHost
from metalfleet.components.bare_metal.inventory.record import Inventory
from metalfleet.components.bare_metal.inventory.sheet import survives
from metalfleet.components.common.fields import leaves
from metalfleet.kube.objects import dig


def convert(
    inventory: Inventory, hosts: Sequence[ListedHost], target: Path, *, secrets: bool, overwrite: bool
) -> None:
    """Write the hosts of an inventory to a file, whose extension says the format."""
    render = {".csv": as_csv, ".yaml": as_yaml, ".yml": as_yaml}.get(target.suffix.lower())
    if render is None:
        raise Failure(f"{target} must end in .csv or .yaml")
    if target.exists() and any(map(target.samefile, inventory.paths)):
        raise Failure(f"{target} is the file being read; write to another")
    for record in inventory.records:
        if nulls := [join_path(path) for path, value in leaves(record.data) if value is None]:
            raise Failure(
                f"{record.file}, {record.place}, {nulls[0]}: is null, which turns a default off, and "
                "the conversion would lose that; move it to hostOverrides first"
            )
    if not secrets and any(host.network_data and host.network_data.nmstate for host in hosts):
        raise Failure("NMState that is kept can hold passwords; write it with --with-passwords")
    text = render([host.written(secrets=secrets) for host in hosts])
    try:
        _save(text, target, private=secrets, overwrite=overwrite)
    except FileExistsError:
        raise Failure(f"{target} exists; choose another name, or overwrite it with --force") from None
    except OSError as error:
        raise Failure(f"cannot write {target}: {error.strerror}") from None


def _save(text: str, target: Path, *, private: bool, overwrite: bool) -> None:
    """Whole or not at all: half an inventory reads as hosts to remove."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600 if private else 0o666)
        draft.write_text(text, encoding="utf-8", newline="")
        if not overwrite and os.path.lexists(target):
            raise FileExistsError
        draft.replace(target)


def as_yaml(hosts: list[dict[str, Any]]) -> str:
    return yaml.dump({"hosts": hosts}, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)


def as_csv(hosts: list[dict[str, Any]]) -> str:
    for path in ("userData", "networkData.nmstate", *MAPPED_ONLY):
        if any(dig(host, *path.split(".")) for host in hosts):
            raise Failure(f"a CSV cell would not keep {path} as it is; write a .yaml file")
    rows = [
        without_formulas({path: cell for path in FIELDS if (cell := _cell(host, path))}) for host in hosts
    ]
    used = {path for row in rows for path in row}
    for row in rows:
        if lost := [path for path, cell in row.items() if not survives(cell, len(used))]:
            raise Failure(
                f"a CSV cell would not keep {lost[0]} of {row['name']} as it is; write a .yaml file"
            )
    text = io.StringIO()
    writer = csv.DictWriter(text, [path for path in (*FIELDS, ESCAPED) if path in used], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _cell(host: dict[str, Any], path: str) -> str:
    value = dig(host, *path.split("."))
    if value is None:
        return ""
    if path in JSON_CELLS or isinstance(value, bool | int):
        return json.dumps(value)
    if path == "bmc.address":  # A table takes no address for IPMI unless it says so.
        return with_scheme(value, "ipmi") or ""
    if isinstance(value, dict):
        return "|".join(f"{key}={item}" for key, item in value.items())
    return "|".join(value) if isinstance(value, list) else str(value)
