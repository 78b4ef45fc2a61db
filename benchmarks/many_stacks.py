"""Times the commands that cover all of a project's stacks, each beside a loop that does its reading."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import markdown_table, measure
from benchmarks.sites import write_project
from metalfleet.catalog import tools

_EXAMPLE = Path(__file__).parents[1] / "examples" / "environments"
_GIT = "git -c user.name=bench -c user.email=bench@example.com"
_CASES = {
    "stacks --base HEAD": ("metalfleet check site-0", (0,)),
    "promote --dry-run": ("for s in $STACKS; do pulumi stack history --json -s $s; done", (0,)),
    "status --all": ("for s in $STACKS; do pulumi stack export --show-secrets -s $s; done", (4,)),
}


def rows(folder: Path, size: int) -> list[list[str]]:
    """The stacks share the example's base, which has been edited. They exist in the backend, and are empty."""
    project, names = folder / "project", [f"site-{number}" for number in range(size)]
    shutil.copytree(_EXAMPLE, project, ignore=shutil.ignore_patterns("Pulumi.*"))
    write_project(project)
    (project / "promotion.yaml").write_text("stages: [site-*]")
    for name in names:
        shutil.copy(_EXAMPLE / "Pulumi.dev.yaml", project / f"Pulumi.{name}.yaml")
    environment = {
        **os.environ,
        "PATH": os.pathsep.join(
            [str(Path(sys.executable).parent), str(tools.bin_folder()), os.environ["PATH"]]
        ),
        "PULUMI_HOME": str(folder / "home"),
        "PULUMI_BACKEND_URL": folder.as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "bench",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "STACKS": " ".join(names),
    }

    def seconds(script: str, success: tuple[int, ...] = (0,)) -> float:
        return measure(["sh", "-ec", script], project, environment, success).seconds

    seconds("for s in $STACKS; do pulumi stack init --no-select $s; done")
    seconds(f"git init -q; git add .; {_GIT} commit -qm Start; echo '# edited' >> shared/base.yaml")
    found = []
    for command, (peer, success) in _CASES.items():
        ours, theirs = seconds(f"metalfleet {command}", success), seconds(peer)
        found.append([f"`{command}`", str(size), f"{ours:.1f} s", f"{theirs:.1f} s ({theirs / ours:.1f}x)"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stacks", type=int, nargs="+", default=[3, 60])
    table = []
    for size in parser.parse_args().stacks:
        with tempfile.TemporaryDirectory() as folder:
            table += rows(Path(folder), size)
    print(markdown_table(["Command", "Stacks", "Time", "Peer"], sorted(table, key=lambda row: row[0])))


if __name__ == "__main__":
    main()
