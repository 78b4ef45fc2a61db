"""Where a stack's clusters and secrets come from, other than its own file."""

from pydantic import SecretStr

from metalfleet.kube.objects import NAMESPACE
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.systems.metal3_hosts import HOST
from support.bare_metal import PASSWORD, fleet, host
from support.leaks import leaked
from support.project import write_stack_file

EXPORTING = """
import pulumi
pulumi.export("clusters", {"edge": pulumi.Config().require_secret("kubeconfig")})
"""


def test_a_cluster_from_another_stack_and_secrets_from_another_file(new_project, start_cluster):
    cluster = start_cluster(simulate=False)
    Simulator(cluster).serve([HOST])
    producer, consumer = new_project(program=EXPORTING), new_project()
    kubeconfig = cluster.kubeconfig.read_text()
    producer.up({"kubeconfig": SecretStr(kubeconfig)})

    def config(output):
        machine = host(
            spec={"taints": [{"key": "k", "value": SecretStr("free-form-secret"), "effect": "NoSchedule"}]}
        )
        clusters = {"mgmt": {"stack": f"organization/metalfleet/{producer.stack}", "output": output}}
        return {"clusters": clusters, "bareMetal": fleet(machine, mode="existing", waitForHosts=False)}

    assert "has no output clusters.core" in consumer.preview(config("clusters.core"), fails=True)
    consumer.configure({})
    write_stack_file(consumer.folder / "elsewhere.yaml", config("clusters.edge"))
    consumer.up(None, "--config-file", "elsewhere.yaml")
    assert cluster.api.get(NAMESPACE.ref("metal3"))
    assert cluster.api.list(HOST.kind)[0]["spec"]["taints"][0]["value"] == "free-form-secret"
    assert leaked([PASSWORD, "free-form-secret", kubeconfig.split()[-1]], consumer.state()) == []
