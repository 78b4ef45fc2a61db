"""The commands that ask a sandbox's clusters."""

import shutil
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.fleet import bare_cluster
from benchmarks.latency import far_away
from benchmarks.measuring import Shell, Timing
from benchmarks.sites import CHANGED, NOT_READY, SITES, Settings, Site, write_project, write_settings
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.kinds import CAPI_PROVIDER
from metalfleet.components.rancher.kinds import USER, WEBHOOK
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.polling import Pending, concurrently, until
from metalfleet.kube.objects import NAMESPACE
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.played_site import PlayedSite
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.sandbox import Sandbox
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.systems import rancher

_ROOT = Path(__file__).parents[1]
_API = "from metalfleet.automation import Level, Stack; Stack('bench')"
_EMPTY = "an empty Pulumi program"


@contextmanager
def sandboxed(folder: Path) -> Iterator[tuple[Sandbox, Shell]]:
    """With a project in the folder, and its stack `bench`."""
    sandbox = Sandbox(folder / ".sandbox")
    sandbox.prepare()
    try:
        shell = Shell(folder, sandbox.environment())
        write_project(folder)
        shell.output("pulumi", "stack", "init", "bench")
        yield sandbox, shell
    finally:
        sandbox.down()


def _on(sandbox: Sandbox, **kubeconfigs: Path) -> Settings:
    clusters = {name: {"kubeconfig": str(file)} for name, file in kubeconfigs.items()}
    return {"bundle": str(sandbox.bundle), "clusters": clusters}


def _previews(shell: Shell, *status: int, runs: int = 3) -> dict[str, float]:
    return {
        "`pulumi preview`": shell.time("pulumi", "preview", runs=runs),
        "`review`": shell.time("metalfleet", "review", "bench", success=status or [0], runs=runs),
        "`Stack.preview`": shell.time("python", "-c", f"{_API}.preview()", runs=runs),
    }


def _beside_an_empty_program(shell: Shell, seconds: dict[str, float]) -> Iterator[Timing]:
    (shell.folder / "__main__.py").write_text("")
    shell.output("pulumi", "stack", "init", "empty")
    empty = shell.time("pulumi", "preview")
    return (Timing(name, each, _EMPTY, empty) for name, each in seconds.items())


def _with_rancher(sandbox: Sandbox, name: str) -> ControlPlane:
    """Somebody else has installed it. A cluster whose name starts with `capi-` also gets Turtles."""
    cluster = sandbox.start(name)
    cluster.api.apply(NAMESPACE.new("cattle-system"))
    url = f"https://rancher.localhost:{free_port()}"
    cluster.api.apply(rancher.server(versions.RANCHER, CATTLE_SERVER_URL=url))

    def is_up() -> None:
        if not cluster.api.get(WEBHOOK) or (
            name.startswith("capi-") and not cluster.api.serves(CAPI_PROVIDER)
        ):
            raise Pending("it is starting")

    until("Rancher", 120, is_up)
    return cluster


def live(site: Site, folder: Path, size: int) -> Iterator[Timing]:
    with sandboxed(folder) as (sandbox, shell):
        cluster = bare_cluster(sandbox) if site is SITES["hosts"] else sandbox.start("mgmt")
        is_edited = True

        def edit() -> None:
            nonlocal is_edited
            is_edited = not is_edited
            write_settings(
                folder, _on(sandbox, mgmt=cluster.kubeconfig) | site.write(folder, size, is_edited)
            )

        def applied(*command: str) -> float:
            edit()
            return shell.time(*command, runs=1)

        applied("pulumi", "up", "--yes", "--skip-preview")
        ways = {
            "`pulumi up`": ("pulumi", "up", "--yes"),
            "`metalfleet up`": ("metalfleet", "up", "--stop-at=refused"),
            "`Stack.up`": ("python", "-c", f"{_API}.up(stop_at=Level.REFUSED)"),
        }
        turns = [{name: applied(*command) for name, command in ways.items()} for _ in range(3)]
        applies = {name: statistics.median(turn[name] for turn in turns) for name in ways}
        edit()
        previews = _previews(shell, CHANGED)
        status = shell.time("metalfleet", "status", success=[0, NOT_READY])

        # Rancher's objects are in the virtual cluster, whose name comes last.
        kubectl = ("kubectl", f"--kubeconfig={sandbox.clusters()[-1].kubeconfig}")
        get = (*kubectl, "get", site.kinds, "--all-namespaces", f"--selector={OWNER}", "--output=json")
        yield Timing("`status`", status, "kubectl get", shell.time(*get))
        (folder / "objects.json").write_text(shell.output(*get))
        for verb, ours in (("diff", previews), ("apply", applies)):
            flags = ("--server-side", "--force-conflicts", "--filename=objects.json")
            theirs = shell.time(*kubectl, verb, *flags, success=[0, int(verb == "diff")], runs=1)
            yield from (Timing(name, each, f"kubectl {verb}", theirs) for name, each in ours.items())


def dev_stack(folder: Path, size: int) -> Iterator[Timing]:
    """What `make up` brings up, with no edit."""
    with sandboxed(folder) as (_, shell):
        shutil.copytree(_ROOT / "examples", folder / "examples")
        shutil.copy(_ROOT / "Pulumi.dev.yaml", folder / "Pulumi.bench.yaml")
        shell.output("pulumi", "stack", "rm", "--yes", "--preserve-config")
        shell.output("metalfleet", "sandbox", "up", "--stack=bench")
        seconds = _previews(shell) | {"`status`": shell.time("metalfleet", "status", "bench")}
        removal = ("pulumi", "destroy", "--yes", "--skip-preview", "--continue-on-error")
        seconds["`pulumi destroy --continue-on-error`"] = shell.time(*removal, runs=1)
        yield from _beside_an_empty_program(shell, seconds)


def imports(folder: Path, size: int) -> Iterator[Timing]:
    """Sites in a Rancher, with no edit. Every cluster is 30 ms away, and the sites' API servers are played."""
    with sandboxed(folder) as (sandbox, shell), ExitStack() as cleanup:
        manager = _with_rancher(sandbox, "mgmt")
        sites = [PlayedSite(f"site-{number}", Simulator(manager), folder) for number in range(size)]
        for site in sites:
            cleanup.callback(site.close)
        near = {"mgmt": manager.kubeconfig} | {site.name: site.kubeconfig for site in sites}
        far = {name: cleanup.enter_context(far_away(file, 30)) for name, file in near.items()}
        content = {"imports": [site.name for site in sites]}
        write_settings(
            folder,
            _on(sandbox, **far)
            | {"rancher": {"cluster": "mgmt", "existing": True, "verifyUrl": False, "content": content}},
        )
        shell.output("metalfleet", "up", "--stop-at=refused")
        seconds = _previews(shell) | {"`status`": shell.time("metalfleet", "status")}
        yield from _beside_an_empty_program(shell, seconds)


def first_preview(site: Site, folder: Path, size: int) -> Iterator[Timing]:
    """For clusters that are too many to start. Their manager is real, and has a simulated Rancher and Turtles."""
    with sandboxed(folder) as (sandbox, shell):
        manager = _with_rancher(sandbox, "capi-mgmt")
        write_settings(folder, _on(sandbox, mgmt=manager.kubeconfig) | site.write(folder, size, False))
        yield from _beside_an_empty_program(shell, _previews(shell, CHANGED, runs=1))


def restore(folder: Path, size: int) -> Iterator[Timing]:
    """A Rancher with so many users that are newer than its backup."""
    with sandboxed(folder) as (sandbox, shell):
        cluster = sandbox.start("mgmt")
        where = _on(sandbox, mgmt=cluster.kubeconfig)
        backup: dict[str, object] = {
            "s3": {"endpoint": "s3.invalid", "bucket": "b"},
            "encryptionKey": "x" * 32,
        }
        server = {
            "hostname": "rancher.invalid",
            "verifyUrl": False,
            "bootstrapPassword": "x" * 12,
            "backup": backup,
        }
        write_settings(folder, where | {"rancher": {"server": server}})
        shell.output("pulumi", "up", "--yes", "--skip-preview")
        concurrently(cluster.api.apply, [USER.new(f"u-{n}", username=f"user-{n}") for n in range(size)])
        get = shell.time("kubectl", f"--kubeconfig={cluster.kubeconfig}", "get", "users", "--output=json")
        yield Timing("`status` with backups", shell.time("metalfleet", "status"), "kubectl get", get)
        yield Timing("`review` with no edit", shell.time("metalfleet", "review"), "kubectl get", get)
        backup["restore"] = {"file": next((sandbox.folder / "s3" / "b").iterdir()).name}
        write_settings(folder, where | {"rancher": {"server": server}})
        review = shell.time("metalfleet", "review", success=[CHANGED])
        yield Timing("`review` of a restore", review, "kubectl get", get)
