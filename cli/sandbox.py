"""`metalfleet sandbox`"""

import argparse
import re
import shlex
from pathlib import Path

from metalfleet.sandbox import processes
from metalfleet.sandbox.demo import bring_up, contents
from metalfleet.sandbox.sandbox import Sandbox


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,40}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError("a name has lower-case letters, digits and '-'")
    return text


def arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    up = actions.add_parser("up", help="start the clusters, or bring back those that stopped")
    up.add_argument("clusters", nargs="*", type=_name, metavar="CLUSTER", help="default: mgmt")
    up.add_argument("--stack", type=_name, help="then run `pulumi up` on this stack of the project here")
    actions.add_parser("down", help="stop everything, and delete the sandbox with its stacks' state")
    actions.add_parser("status", help="list the clusters; exit 1 unless all are running")
    for action in actions.choices.values():
        action.add_argument("--folder", type=Path, default=Path(".sandbox"), help="default: .sandbox")


def run(options: argparse.Namespace) -> int:
    sandbox = Sandbox(options.folder)
    if options.action == "down":
        sandbox.down()
        print("The sandbox is down.")
        return 0
    if options.action == "status":
        return _status(sandbox)
    bring_up(sandbox, options.clusters, options.stack)
    print()
    _status(sandbox)
    print(f"\nPoint this shell at the sandbox:\n  . {shlex.quote(str(options.folder / 'env'))}")
    if options.stack:
        print(
            "Then try:\n"
            "  kubectl get baremetalhosts --all-namespaces\n"
            f"  pulumi preview --diff      # after editing Pulumi.{options.stack}.yaml or its inventory\n"
            "  pulumi up\n"
            "  pulumi destroy\n"
            "  metalfleet sandbox down"
        )
    return 0


def _status(sandbox: Sandbox) -> int:
    running, clusters = processes.running(sandbox.folder), sandbox.clusters()
    stopped = [each for each in clusters if not {"etcd", f"{each.name}/kube-apiserver"} <= running.keys()]
    for cluster in clusters:
        if cluster in stopped:
            print(f"{cluster.name}: stopped; `metalfleet sandbox up` brings it back")
        else:
            print(f"{cluster.name}: running at {cluster.api.server}", *contents(cluster), sep="\n  ")
    if not clusters:
        print("The sandbox is down; `metalfleet sandbox up` starts it.")
    return int(bool(stopped or not clusters))
