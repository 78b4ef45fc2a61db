"""`metalfleet inventory`: show, probe or convert an inventory file."""

import argparse
import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.cli.table import columns

if TYPE_CHECKING:
    from metalfleet.components.bare_metal.inventory.options import InventoryOptions
    from metalfleet.components.bare_metal.probe import Result

USERNAME, PASSWORD = "METALFLEET_BMC_USERNAME", "METALFLEET_BMC_PASSWORD"


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="+",
        metavar="FILE",
        help="an inventory file in any format that metalfleet reads, or a folder",
    )
    parser.add_argument("--json", action="store_true", help="print the hosts as JSON; never a password")

    add = parser.add_argument_group("reading").add_argument
    add(
        "--format",
        help="csv, yaml, eks-anywhere, netbox, tripleo, ironic, openshift, agent-config or manifests "
        "(default: by content)",
    )
    add("--bmc-scheme", metavar="SCHEME", help="for BMC addresses without one, such as redfish-virtualmedia")
    add(
        "--column",
        action="append",
        default=[],
        type=_column,
        metavar="HEADER=FIELD",
        help="read a column as a host's field, such as Rack=labels.rack, or `ignore` it; can be repeated",
    )
    add("--interfaces", metavar="FILE", help="NetBox's interface export, for the MAC addresses")
    add("--boot-interface", metavar="NAME", help="the interface in that export that hosts boot from")
    add("--sheet", action="append", metavar="NAME", help="a workbook's sheet to read; can be repeated")
    add("--lower-case-names", action="store_true", help="put the host names in lower case")
    add(
        "--nmstate",
        choices=("translate", "keep"),
        default="translate",
        help="keep: pass NMState on unchanged",
    )
    add("--name-prefix", metavar="TEXT", help="name each nameless node with this and its MAC address")

    login = f"Hosts without a login in the file use ${USERNAME} and ${PASSWORD}."
    add = parser.add_argument_group("probing", login).add_argument
    add("--probe", action="store_true", help="check each Redfish BMC's login and boot MAC; changes nothing")
    add("--ca-file", type=Path, metavar="FILE", help="also trust the certificates in this PEM file")
    add("--timeout", type=_seconds, default=20, metavar="SECONDS", help="for each request (default: 20)")

    add = parser.add_argument_group("converting").add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="write the hosts to a new .csv or .yaml file")
    add("--with-passwords", action="store_true", help="put passwords and user data in that file too")
    add("--force", action="store_true", help="overwrite that file if it exists")


def _column(text: str) -> tuple[str, str]:
    header, _, field = text.rpartition("=")
    if not header or not field:
        raise argparse.ArgumentTypeError("write it like Rack=labels.rack")
    return header, field


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise argparse.ArgumentTypeError("must be a number of seconds above 0")
    return float(text)


def run(options: argparse.Namespace) -> int:
    from metalfleet.components.bare_metal.inventory.read import read_inventory
    from metalfleet.components.bare_metal.inventory_check import hosts_in

    if (options.with_passwords or options.force) and not options.output:
        raise Failure("--with-passwords and --force apply to the file that --output names; add that option")
    inventory = read_inventory(options.file, _reading(options))
    hosts, refused = hosts_in(inventory)
    for note in inventory.notes:
        say(f"note: {note}")

    if options.output and refused:
        raise Failure("\n".join([*refused, f"{options.output} would lose that, and was not written"]))
    if options.probe and not all(host.bmc.address for host in hosts):
        raise Failure(f"{inventory.file} has no BMC addresses to probe")

    if options.output:
        from metalfleet.components.bare_metal.inventory.write import convert

        convert(inventory, hosts, options.output, secrets=options.with_passwords, overwrite=options.force)
        left_out = not options.with_passwords and any(host.bmc.password or host.user_data for host in hosts)
        say(f"Wrote {options.output}{', without passwords or user data' if left_out else ''}.")

    shown = [host.written() for host in hosts]
    results: list[Result] = []
    if options.probe:
        from metalfleet.components.bare_metal.probe import probe

        results = probe(
            hosts,
            username=os.environ.get(USERNAME),
            password=os.environ.get(PASSWORD),
            ca_file=options.ca_file,
            timeout=options.timeout,
        )
        for host, result in zip(shown, results, strict=True):
            host["probe"] = result._asdict()

    if options.json:
        print(json.dumps(shown, indent=2))
    elif options.probe or not options.output:
        _print_table([_probed(host) if options.probe else _read(host) for host in shown])
        print(f"\n{len(hosts):,} host{'s' * (len(hosts) != 1)}, read as {inventory.format}{_counts(results)}")
    if any(result.verdict == "no-login" for result in results):
        say(f"To try a login that is not in the file, set {USERNAME} and {PASSWORD}.")
    if refused:
        raise Failure("\n".join(refused))
    return int(any(result.failed for result in results))


def _reading(options: argparse.Namespace) -> "InventoryOptions":
    from pydantic import ValidationError

    from metalfleet.base.model import problems_in
    from metalfleet.components.bare_metal.inventory.options import InventoryOptions

    names = (
        "format",
        "bmc_scheme",
        "interfaces",
        "boot_interface",
        "name_prefix",
        "sheet",
        "lower_case_names",
        "nmstate",
    )
    try:
        return InventoryOptions(
            columns=dict(options.column), **{name: getattr(options, name) for name in names}
        )
    except ValidationError as error:
        lines = [f"--{path.replace('_', '-')}: {message}" for path, message in problems_in(error)]
        raise Failure("\n".join(lines)) from None


def _read(host: dict[str, Any]) -> dict[str, str | None]:
    network = host.get("networkData", {})
    return {
        "NAME": host["name"],
        "STATE": host.get("state"),
        "BOOT MAC": host.get("bootMACAddress"),
        "BMC": host["bmc"].get("address"),
        "USERNAME": host["bmc"].get("username"),
        "ADDRESS": network.get("address") or _pairs(network.get("ipAddresses", {})),
        "ROOT DEVICE": _pairs(host.get("rootDeviceHints", {})),
        "LABELS": _pairs(host.get("labels", {})),
    }


def _pairs(values: dict[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in values.items())


def _probed(host: dict[str, Any]) -> dict[str, str | None]:
    result = host["probe"]
    return {
        "NAME": host["name"],
        "RESULT": result["verdict"],
        "POWER": result["power"],
        "DETAIL": result["detail"],
    }


def _counts(results: Sequence["Result"]) -> str:
    counts = Counter(result.verdict for result in results).most_common()
    return ": " + ", ".join(f"{count:,} {verdict}" for verdict, count in counts) if counts else ""


def _print_table(rows: list[dict[str, str | None]]) -> None:
    """Columns that are empty throughout are left out."""
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    print(columns([titles, *([row[title] or "-" for title in titles] for row in rows)]))
