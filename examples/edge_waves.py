"""Rolls an Ironic upgrade across edge sites in waves, and halts at the first wave that is not healthy.

    BMC_PASSWORD=... python edge_waves.py sites --ironic 37.0 --waves oslo bergen,tromso

The folder `sites` holds NAME.kubeconfig and NAME.csv, an inventory, for each site. It becomes a Pulumi project
with a stack per site. Pulumi's backend and passphrase come from the environment, as usual.
"""

import argparse
import os
import sys
import threading
from pathlib import Path

from pydantic import SecretStr

from metalfleet.automation import ClusterArgs, Environment, Level, Stack, Status, component, run_all
from metalfleet.components import BareMetalOperatorArgs


def site(name: str, options: argparse.Namespace) -> Stack:
    login = {"username": "metal", "password": SecretStr(os.environ["BMC_PASSWORD"])}
    metal = BareMetalOperatorArgs.model_validate(
        {
            "hosts": options.folder / f"{name}.csv",
            "hostDefaults": {"state": "running", "bmc": login},
            "ironic": {"version": options.ironic},
        }
    )
    clusters = {name: ClusterArgs(kubeconfig=f"{name}.kubeconfig")}
    return Stack.from_environment(
        name, Environment([component(metal)], clusters, options.bundle, options.folder)
    )


def roll(waves: list[list[Stack]], limit: int) -> bool:
    cancel = threading.Event()

    def upgrade(stack: Stack) -> Status:
        # Restarting Ironic is expected. Anything worse is for a person to look at.
        stack.up(
            stop_at=Level.IRREVERSIBLE, on_event=lambda event: print(event, file=sys.stderr), cancel=cancel
        )
        return stack.status()

    for number, wave in enumerate(waves, 1):
        outcomes = run_all(wave, upgrade, limit=limit, cancel=cancel)
        for outcome in outcomes:
            problems = (
                [row.problems for row in outcome.result.rows if row.problems] if outcome.result else None
            )
            print(f"wave {number}, {outcome.stack.name}: {outcome.error or problems or 'healthy'}")
        if not all(outcome.result and outcome.result.healthy for outcome in outcomes):
            untouched = [stack.name for later in waves[number:] for stack in later]
            print(f"halted after wave {number}; not touched: {', '.join(untouched) or 'none'}")
            return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description="Upgrade Ironic on edge sites, wave by wave.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ironic", required=True, help="the version to go to")
    parser.add_argument("--waves", nargs="+", required=True, help="each a list of sites, with commas")
    parser.add_argument("--limit", type=int, default=4, help="how many sites at once")
    parser.add_argument("--bundle", help="a folder of charts and manifests, in place of the internet")
    options = parser.parse_args()
    # Every site's settings are validated before the first is touched.
    waves = [[site(name, options) for name in wave.split(",")] for wave in options.waves]
    return 0 if roll(waves, options.limit) else 1


if __name__ == "__main__":
    sys.exit(main())
