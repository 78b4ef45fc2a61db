"""Times the commands that cover all of a project's stacks, each beside a loop that does its reading."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Shell, Timing
from benchmarks.sites import write_project

_EXAMPLE = Path(__file__).parents[1] / "examples" / "environments"
_CASES = {
    "stacks --base HEAD": (0, "metalfleet check site-0"),
    "promote --dry-run": (0, "for s in $STACKS; do pulumi stack history --json -s $s; done"),
    "status --all": (4, "for s in $STACKS; do pulumi stack export --show-secrets -s $s; done"),
}


def timings(folder: Path, size: int) -> Iterator[Timing]:
    """The stacks share the example's base, which has been edited. They exist in the backend, and are empty."""
    project, names = folder / "project", [f"site-{number}" for number in range(size)]
    shutil.copytree(_EXAMPLE, project, ignore=shutil.ignore_patterns("Pulumi.*"))
    write_project(project)
    (project / "promotion.yaml").write_text("stages: [site-*]")
    for name in names:
        shutil.copy(_EXAMPLE / "Pulumi.dev.yaml", project / f"Pulumi.{name}.yaml")
    shell = Shell(project)
    shell.environment |= {
        "PULUMI_HOME": str(folder / "home"),
        "PULUMI_BACKEND_URL": folder.as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "bench",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "STACKS": " ".join(names),
    }
    shell.output("sh", "-ec", "for s in $STACKS; do pulumi stack init --no-select $s; done")
    shell.commit_all()
    shell.output("sh", "-ec", "echo '# edited' >> shared/base.yaml")
    for command, (status, peer) in _CASES.items():
        ours = shell.time("metalfleet", *command.split(), success=[status], runs=1)
        yield Timing(f"`{command}`", ours, peer, shell.time("sh", "-ec", peer, runs=1))
