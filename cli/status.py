"""`metalfleet status`"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from metalfleet.automation import Failure, HostRow, NoSuchStackError, Outcome, Stack, Status, run_all
from metalfleet.automation.health import LAST_UP
from metalfleet.automation.promotion import READERS, stacks_of, staged
from metalfleet.base.console import printable
from metalfleet.cli.options import add_stack, located
from metalfleet.cli.table import columns
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.promotion_file import Promotion

FAILED, DRIFTED, UNHEALTHY = 1, 3, 4
_DETAILS = 20
_HOST_COLUMNS = ("HOST", "STATE", "POWER", "IMAGE", "FIRMWARE", "USER")
_WAYS_ON = {
    "failed": ("failed", "To go on from there, run `metalfleet up {stack}`."),
    "under way": ("is under way", "Let it end."),
    "unfinished": ("has not ended", "If it was killed, run `metalfleet recover {stack}`."),
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 healthy, 3 healthy but edited by hand, 4 not healthy, 1 failure."
    add_stack(parser)
    parser.add_argument("--all", action="store_true", help="every stack of the project; exits with the worst")
    parser.add_argument("--json", action="store_true", help="print JSON, with nothing cut")
    parser.add_argument(
        "--hosts", action="store_true", help="also list each host with its power, image, firmware and user"
    )


def run(options: argparse.Namespace) -> int:
    if options.all:
        return _run_for_all(options)
    status = staged(*located(options.stack)).status(hosts=options.hosts)
    print(status.as_json() if options.json else "\n".join(_table(status)))
    return UNHEALTHY if not status.healthy else DRIFTED if status.drifted else 0


def _run_for_all(options: argparse.Namespace) -> int:
    if options.stack is not None:
        raise Failure("give a stack or --all, not both")

    def look(stack: Stack) -> Status:
        try:
            return stack.status(hosts=options.hosts)
        except NoSuchStackError:
            return Status(stack.name, ())

    project = Project.at(Path())
    outcomes = run_all(stacks_of(project, Promotion.of(project)).values(), look, limit=READERS)
    if options.json:
        documents = [
            json.loads(each.result.as_json())
            if each.result
            else {"stack": each.stack.name, "error": str(each.error)}
            for each in outcomes
        ]
        print(json.dumps(documents, indent=2))
    else:
        print(columns([("STACK", "STATE", "DRIFT"), *map(_stack_cells, outcomes)]))
        for each in outcomes:
            if options.hosts or not each.result or not each.result.healthy or each.result.drifted:
                print(
                    f"\n== {each.stack.name} ==",
                    *(_table(each.result) if each.result else [each.error]),
                    sep="\n",
                )
    found = [each.result for each in outcomes if each.result]
    if len(found) < len(outcomes):
        return FAILED
    return (
        UNHEALTHY
        if not all(each.healthy for each in found)
        else DRIFTED * any(each.drifted for each in found)
    )


def _stack_cells(outcome: Outcome[Status]) -> tuple[str, str, str]:
    if not (status := outcome.result):
        return outcome.stack.name, "cannot be read", "-"
    problems, edited = (sum(len(getattr(row, key)) for row in status.rows) for key in ("problems", "drift"))
    state = "healthy" if status.healthy else f"{problems} not ready" if status.rows else "not applied"
    if (last := status.last_up) and last.state in _WAYS_ON:
        state = f"up {last.state}"
    return status.stack, state, f"{edited} edited" if edited else "-"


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
        "Not ready:": [
            f"{name}: {why}"
            for row in status.rows
            if row.name != LAST_UP
            for name, why in row.problems.items()
        ],
        "Backups and certificates:": [
            f"{name}: {note}" for row in status.rows for name, note in row.notes.items()
        ],
        "Edited by hand; `pulumi up --refresh` repairs it:": [
            where for row in status.rows for where in row.drift.values()
        ],
    }
    for title, lines in details.items():
        if lines:
            yield f"\n{title}"
            yield from (f"  {printable(line)}" for line in lines[:_DETAILS])
        if len(lines) > _DETAILS:
            yield f"  and {len(lines) - _DETAILS} more; --json lists them all"
    if (last := status.last_up) and last.state in _WAYS_ON:
        verdict, way_on = _WAYS_ON[last.state]
        yield f"\nThe last `up` {verdict}: " + printable(str(last)).replace("\n", "\n  ")
        yield way_on.format(stack=status.stack)
