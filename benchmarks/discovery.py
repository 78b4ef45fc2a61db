"""`metalfleet discover` beside kubectl's export of the same hosts."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.contenders import NAMESPACE
from benchmarks.fleet import bare_cluster
from benchmarks.inventories import Server, servers
from benchmarks.live import sandboxed
from benchmarks.measuring import Timing
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import Object
from metalfleet.sandbox.systems.metal3_hosts import HOST


def _host(server: Server) -> Object:
    bmc = {"address": server.url, "credentialsName": f"{server.name}-login"}
    spec = {"online": True, "bootMACAddress": server.mac, "bmc": bmc}
    return HOST.kind.new(server.name, NAMESPACE, labels={"rack": server.rack}, spec=spec)


def timings(folder: Path, size: int) -> Iterator[Timing]:
    with sandboxed(folder) as (sandbox, shell):
        cluster = bare_cluster(sandbox)
        concurrently(lambda server: cluster.api.apply(_host(server)), servers(size))
        (estate := folder / "estate").mkdir()
        shell.folder = estate
        ours = shell.time("metalfleet", "discover", f"mgmt={cluster.kubeconfig}", runs=1)
        peer = shell.time("kubectl", f"--kubeconfig={cluster.kubeconfig}", "get", "baremetalhosts", "-Aoyaml")
    if (found := next(estate.glob("hosts.*")).read_text().count("credentialsName")) != size:
        raise SystemExit(f"discover found {found} of {size} hosts")
    yield Timing("`discover`", ours, "kubectl get", peer)
