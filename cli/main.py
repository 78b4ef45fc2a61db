"""The `metalfleet` command."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from metalfleet.base.console import printable, say
from metalfleet.base.errors import Failure
from metalfleet.base.gc_tuning import raise_gc_threshold

COMMANDS = {
    "check": "report every mistake in a stack file",
    "config": "show a stack's settings, and the file and line that each comes from",
    "render": "print the objects and releases of a stack file, secrets masked",
    "review": "say what a change would do, as Markdown for a pull request or as JSON",
    "up": "apply a stack unattended, halting at consequences that nobody accepted",
    "promote": "apply the stacks that have changed, in order, until one fails or is not healthy",
    "stacks": "list the project's stacks, or those that a change reaches",
    "graph": "draw a stack's clusters and components in Mermaid",
    "status": "show the live health and drift of one stack or all",
    "recover": "clear up after a run that was killed",
    "reclaim": "give a stack whose state is lost its clusters back",
    "discover": "write the stack file and inventory that adopt what is on your clusters",
    "init": "start your own project from an example",
    "schema": "print the JSON Schema of a stack file",
    "inventory": "show, convert or probe the hosts in an inventory file",
    "bundle": "list, download, verify or load what a stack needs behind an air gap",
    "sandbox": "start, stop or list local clusters to try metalfleet on",
    "unpack": "decrypt the backup that a pivot made, for clusterctl to restore",
    "step": "run one step of `pulumi up`; only Pulumi calls this",
    "tools": "install the pinned programs that metalfleet runs",
}


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else list(arguments)
    parser = argparse.ArgumentParser(prog="metalfleet", description="From bare metal to a fleet of clusters.")
    if words[:1] == ["--version"]:
        from importlib.metadata import version  # It is slow to load.

        print(f"metalfleet {version('metalfleet')}")
        return 0
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    raise_gc_threshold()
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"metalfleet.cli.{name}")
            module.arguments(subparser)
    options = parser.parse_args(words)
    try:
        return int(module.run(options))
    except Failure as failure:
        say(printable(str(failure)))
        return int(getattr(module, "FAILED", 1))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
