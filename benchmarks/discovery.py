"""`metalfleet discover` beside kubectl's export of the same hosts: `python -m benchmarks.discovery 100 1000`."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.contenders import NAMESPACE
from benchmarks.fleet import bare_cluster
from benchmarks.inventories import Server, servers
from benchmarks.measuring import markdown_table, measure
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import Object
from metalfleet.sandbox.sandbox import Sandbox
from metalfleet.sandbox.systems.metal3_hosts import HOST


def _host(server: Server) -> Object:
    bmc = {"address": server.url, "credentialsName": f"{server.name}-login"}
    spec = {"online": True, "bootMACAddress": server.mac, "bmc": bmc}
    return HOST.kind.new(server.name, NAMESPACE, labels={"rack": server.rack}, spec=spec)


def row(size: int, folder: Path) -> list[str]:
    sandbox = Sandbox(folder / "sandbox")
    sandbox.prepare()
    try:
        cluster = bare_cluster(sandbox)
        concurrently(lambda server: cluster.api.apply(_host(server)), servers(size))
        ours, peer = (
            measure(command, folder, sandbox.environment()).seconds
            for command in (
                ["metalfleet", "discover", f"mgmt={cluster.kubeconfig}"],
                [
                    "kubectl",
                    f"--kubeconfig={cluster.kubeconfig}",
                    "get",
                    "baremetalhosts",
                    "-A",
                    "-o",
                    "yaml",
                ],
            )
        )
    finally:
        sandbox.down()
    if (found := next(folder.glob("hosts.*")).read_text().count("credentialsName")) != size:
        raise SystemExit(f"discover found {found} of {size} hosts")
    return [f"{size:,}", f"{ours:.1f} s", f"{peer:.1f} s", f"{ours / peer:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", type=int, nargs="+")
    rows = []
    for size in parser.parse_args().hosts:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(row(size, Path(folder)))
    print(markdown_table(["Hosts", "`discover`", "`kubectl get -o yaml`", "Ratio"], rows))


if __name__ == "__main__":
    main()
