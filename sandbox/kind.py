"""A stand-in for `kind`, whose clusters are the sandbox's."""

import argparse
import sys
from pathlib import Path

from metalfleet.sandbox.sandbox import Sandbox

_PREFIX = "kind-"


def main() -> None:
    parser = argparse.ArgumentParser(prog="kind (the sandbox's stand-in)")
    for word in ("sandbox", "verb", "noun"):
        parser.add_argument(word)
    for flag in ("--name", "--config", "--image", "--kubeconfig", "--wait"):
        parser.add_argument(flag)
    options = parser.parse_args()
    sandbox = Sandbox(Path(options.sandbox))
    cluster = sandbox.cluster(f"{_PREFIX}{options.name}")
    match options.verb, options.noun, cluster.kubeconfig.exists():
        case "get", "clusters", _:
            names = (each.name for each in sandbox.clusters())
            print(*(name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX)), sep="\n")
        case "get", "kubeconfig", True:
            print(cluster.kubeconfig.read_text())
        case "create", "cluster", False:
            print(
                f"This is the sandbox's stand-in for kind: {cluster.name} has no containers", file=sys.stderr
            )
            sandbox.start(cluster.name)
        case "delete", "cluster", _:
            sandbox.remove(cluster.name)
        case _, _, exists:
            sys.exit(
                f"cannot {options.verb} {options.noun}: {options.name} {'exists' if exists else 'is missing'}"
            )


if __name__ == "__main__":
    main()
