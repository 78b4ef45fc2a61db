"""`make bench`: metalfleet and its peers on the same hosts, each on a fresh API server, in one run."""

import argparse
import json
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.contenders import CONTENDERS, NAMESPACE
from benchmarks.latency import far_away
from benchmarks.measuring import markdown_table, measure
from metalfleet.kube import objects
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.sandbox import Sandbox
from metalfleet.sandbox.served import upstream
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.systems.metal3_hosts import HOST

STEPS = {
    "create": "First apply",
    "preview": "Preview",
    "update": "One edit",
    "refresh": "Refresh",
    "remove": "Removal",
}


def bare_cluster(sandbox: Sandbox) -> ControlPlane:
    """It serves hosts, and no operator acts on them."""
    cluster = sandbox.start("mgmt", simulate=False)
    Simulator(cluster).serve([HOST])
    # Pulumi's provider deletes in the foreground, which needs the garbage collector.
    cluster.start_controller_manager()
    cluster.api.apply(objects.NAMESPACE.new(NAMESPACE))
    return cluster


def run(name: str, size: int, latency: float, folder: Path) -> dict[str, Any]:
    sandbox, project = Sandbox(folder / "sandbox"), folder / "project"
    project.mkdir()
    sandbox.prepare()
    with ExitStack() as cleanup:
        cleanup.callback(sandbox.down)
        cluster = bare_cluster(sandbox)
        kubeconfig = cleanup.enter_context(far_away(cluster.kubeconfig, latency))
        contender = CONTENDERS[name](project, kubeconfig)
        own = dict.fromkeys(("KUBECONFIG", "KUBE_CONFIG_PATH"), str(kubeconfig)) | {
            "PULUMI_BACKEND_URL": f"file://{project}"
        }
        environment = sandbox.environment() | own
        result: dict[str, Any] = {"tool": name, "hosts": size, "megabytes": 0}
        for step in STEPS:
            contender.describe(size, edited=step != "create")
            for setup in contender.prepare if step == "create" else ():
                measure(setup, project, environment)
            if command := getattr(contender, step):
                taken = measure(command, project, environment, [1] if "diff" in command else [0])
                result |= {
                    step: round(taken.seconds, 2),
                    "megabytes": max(result["megabytes"], round(taken.megabytes)),
                }
            if step == "update":
                result["state"] = sum(file.stat().st_size for file in contender.state_files())
            found = [
                len(cluster.api.list(HOST.kind, labels=each, metadata_only=True))
                for each in ("", "rack=moved")
            ]
            expected = [0, 0] if step == "remove" else [size, step in ("update", "refresh")]
            if found != expected:
                raise SystemExit(f"{name} left {found[0]} hosts, {found[1]} of them edited, after {step}")
        return result


def median(runs: list[dict[str, Any]]) -> dict[str, Any]:
    figures = runs[0].keys() - {"tool", "hosts"}
    return runs[0] | {key: statistics.median(each[key] for each in runs) for key in figures}


def table(results: list[dict[str, Any]]) -> str:
    """Seconds and, for a peer, how many times metalfleet's they are."""
    ours = {result["hosts"]: result for result in results if result["tool"] == "metalfleet"}
    rows = []
    for result in results:
        base = ours.get(result["hosts"], result)
        cells = [
            f"{result[step]:.1f} s" + (f" ({result[step] / base[step]:.1f}x)" if base is not result else "")
            if step in result
            else ""
            for step in STEPS
        ]
        state = f"{result['state'] / 1e6:.1f} MB" if result["state"] else ""
        rows.append([f"{result['hosts']:,}", result["tool"], *cells, f"{result['megabytes']:,} MB", state])
    return markdown_table(["Hosts", "Tool", *STEPS.values(), "Peak memory", "State"], rows)


def plot(results: list[dict[str, Any]], size: int) -> str:
    """A Mermaid chart of the first apply and of one edit, at one size. Without peers it is empty."""
    tools = {result["tool"]: result for result in results if result["hosts"] == size}
    ours = tools.pop("metalfleet", None)
    if not (ours and tools):
        return ""
    bars = {
        f'"{STEPS[step].lower()}: {name}"': round(result[step] / ours[step], 1)
        for step in ("create", "preview", "update")
        for name, result in tools.items()
    }
    chart = [
        "xychart-beta horizontal",
        f"title \"{size:,} hosts: each peer's time as a multiple of metalfleet's\"",
        f"x-axis [{', '.join(bars)}]",
        f'y-axis "times as long" 0 --> {max(bars.values()) + 1:.0f}',
        f"bar {list(bars.values())}",
    ]
    return "```mermaid\n" + "\n  ".join(chart) + "\n```"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[40])
    parser.add_argument("--tools", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--latency", type=float, default=30, help="milliseconds added to each round trip")
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is of")
    parser.add_argument("--json", type=Path, help="also save the figures here")
    options = parser.parse_args()
    print(f"With {'the real' if upstream() else 'a schemaless'} BareMetalHost CRD.", flush=True)
    results: list[dict[str, Any]] = []
    for size in options.hosts:
        runs: dict[str, list[dict[str, Any]]] = {name: [] for name in options.tools}
        # The tools take turns, so that a slow spell of the machine reaches all.
        for name in [*runs] * options.runs:
            with tempfile.TemporaryDirectory() as folder:
                runs[name].append(run(name, size, options.latency, Path(folder)))
            print(json.dumps(runs[name][-1]), flush=True)
        results += map(median, runs.values())
    print(table(results), *(plot(results, size) for size in options.hosts), sep="\n\n")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
