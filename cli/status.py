"""`metalfleet status`"""

import argparse
from collections.abc import Iterator

from metalfleet.automation import HostRow, Stack, Status
from metalfleet.cli.options import add_stack, located
from metalfleet.cli.table import columns

DRIFTED, UNHEALTHY = 3, 4
_DETAILS = 20
_HOST_COLUMNS = ("HOST", "STATE", "POWER", "IMAGE", "FIRMWARE", "USER")


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 healthy, 3 healthy but edited by hand, 4 not healthy, 1 failure."
    add_stack(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with nothing cut")
    parser.add_argument(
        "--hosts", action="store_true", help="also list each host with its power, image, firmware and user"
    )


def run(options: argparse.Namespace) -> int:
    status = Stack(*located(options.stack)).status(hosts=options.hosts)
    print(status.as_json() if options.json else "\n".join(_table(status)))
    return UNHEALTHY if not status.healthy else DRIFTED if status.drifted else 0


def _host_cells(host: HostRow) -> tuple[str, ...]:
    firmware = ", ".join(f"{component} {version}" for component, version in host.firmware.items())
    return (
        host.name,
        host.state,
        host.power or "unknown",
        host.image or "-",
        firmware or "-",
        host.user or "-",
    )


def _table(status: Status) -> Iterator[str]:
    if not status.rows:
        yield f"Nothing has been applied to {status.stack}."
        return
    table = [("COMPONENT", "CLUSTER", "WHAT", "STATE", "DRIFT")]
    for row in status.rows:
        states = ", ".join(f"{count} {state}" for state, count in row.states.items())
        table.append(
            (row.component, row.cluster, row.name, states, f"{len(row.drift)} edited" if row.drift else "-")
        )
    yield columns(table)
    hosts = [host for row in status.rows for host in row.hosts]
    if hosts:
        yield f"\n{columns([_HOST_COLUMNS, *map(_host_cells, hosts)])}"
    details = {
        "Ironic cannot manage:": [f"{host.name}: {host.unmanaged}" for host in hosts if host.unmanaged],
        "Not ready:": [f"{name}: {why}" for row in status.rows for name, why in row.problems.items()],
        "Edited by hand; `pulumi up --refresh` repairs it:": [
            where for row in status.rows for where in row.drift.values()
        ],
    }
    for title, lines in details.items():
        if lines:
            yield f"\n{title}"
            yield from (f"  {line}" for line in lines[:_DETAILS])
        if len(lines) > _DETAILS:
            yield f"  and {len(lines) - _DETAILS} more; --json lists them all"
