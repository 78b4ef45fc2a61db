"""`metalfleet init`"""

import argparse
import shlex
from pathlib import Path

from metalfleet.automation.project import examples, init


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if it does not exist")
    parser.add_argument(
        "--example",
        default="bare-metal-production",
        help=f"one of: {', '.join(examples())}; default: %(default)s",
    )
    parser.add_argument("--stack", default="prod", help="the first stack's name; default: prod")


def run(options: argparse.Namespace) -> int:
    secrets = init(options.folder, options.example, options.stack)
    steps = [
        f"cd {shlex.quote(str(options.folder))}",
        "python3 -m venv .venv && . .venv/bin/activate && pip install -r requirements.txt",
        'export PATH="$PATH:$(metalfleet tools --path)"',
        "pulumi login    # or `pulumi login --local`",
        f"pulumi stack init {options.stack}",
        f"# Put your own clusters and addresses in Pulumi.{options.stack}.yaml.",
        *secrets,
        "metalfleet review",
        "pulumi up",
    ]
    print(f"{options.folder} is a project, started from {options.example}. Next:", *steps, sep="\n  ")
    return 0
