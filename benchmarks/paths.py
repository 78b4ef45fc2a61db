"""`make bench-paths`: every other way in, at a usual size and at ten times that, each beside a peer."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import discovery, hardware, live, many_stacks, offline
from benchmarks.measuring import Timing, markdown_table
from benchmarks.sites import SITES

CASES: dict[str, tuple[Callable[[Path, int], Iterator[Timing]], int]] = {
    "start-up": (offline.start_up, 0),
    "inventories": (offline.inventories, 1000),
    **{name: (partial(offline.offline, site), site.usual) for name, site in SITES.items()},
    "stacks": (many_stacks.timings, 6),
    "dev-stack": (live.dev_stack, 0),
    **{f"live-{name}": (partial(live.live, site), site.usual) for name, site in SITES.items() if site.kinds},
    "live-workload-clusters": (partial(live.first_preview, SITES["workload-clusters"]), 10),
    "imports": (live.imports, 6),
    "users-to-prune": (live.restore, 300),
    "firmware": (hardware.timings, 1000),
    "discovery": (discovery.timings, 100),
}


def _cell(timing: Timing) -> str:
    return f"{timing.seconds:.2f} s ({timing.peers_seconds / timing.seconds:.2g}x)"


def rows(name: str) -> Iterator[list[str]]:
    case, usual = CASES[name]
    runs = []
    for size in dict.fromkeys((usual, 10 * usual)):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(list(case(Path(folder), size)))
    what = f"{name}: {usual:,}" if usual else name
    for small, large in zip(runs[0], runs[-1], strict=True):
        yield [what, small.path, _cell(small), _cell(large) if usual else "", small.peer]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    found = []
    for name in parser.parse_args().cases:
        for row in rows(name):
            print(*row, sep="\t", file=sys.stderr, flush=True)
            found.append(row)
    print(markdown_table(["Case and size", "Path", "Time", "At ten times that", "Peer"], found))


if __name__ == "__main__":
    main()
