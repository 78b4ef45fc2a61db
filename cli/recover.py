"""`metalfleet recover`"""

import argparse

from metalfleet.automation.promotion import staged
from metalfleet.cli.options import add_stack, located


def arguments(parser: argparse.ArgumentParser) -> None:
    add_stack(parser)
    parser.add_argument("--force", action="store_true", help="also clear a lock taken on another machine")


def run(options: argparse.Namespace) -> int:
    done = staged(*located(options.stack)).recover(force=options.force)
    print(
        "\n".join(
            [*done, "Now repeat the command that was killed."] if done else ["Nothing needed clearing."]
        )
    )
    return 0
