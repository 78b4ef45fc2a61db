"""A stack goes on while an imported cluster is down, on the real engine. The tests build on each other."""

import subprocess
from types import SimpleNamespace

import pytest

from metalfleet.automation import DeferredError, Level, RefusedError, RunFailedError
from metalfleet.cli.main import main
from metalfleet.components.rancher import agent, kinds
from metalfleet.kube.objects import NAMESPACE, annotation, label
from support.project import write_stack_file
from support.rancher import eventually, run_rancher
from support.relay import DROP, Relay
from support.settings import mistakes, on

pytestmark = pytest.mark.long

SHOP = {"name": "shop", "cluster": "edge", "namespaces": ["shop"]}
OWNERS = {"cluster": "edge", "role": "cluster-owner", "subjects": ["github_team://7"]}


@pytest.fixture(scope="module")
def fleet(sandbox, start_cluster, new_stack):
    mgmt, harvester, edge = map(start_cluster, ("mgmt", "harvester", "edge"))
    run_rancher(mgmt)
    with Relay(edge) as route, Relay(mgmt) as to_mgmt:

        def declare(**content):
            """With the cluster `edge` if it is imported."""
            clusters = {"mgmt": to_mgmt, "harvester": harvester} | (
                {"edge": route} if "edge" in str(content.get("imports", "edge")) else {}
            )
            mcm = {"cluster": "harvester", "manager": "mgmt", "uiExtension": {"existing": True}}
            content = {"imports": ["edge"], "joinTimeoutSeconds": 2} | content
            write_stack_file(
                stack.file, on(sandbox, **clusters) | {"harvesterMcm": mcm | {"content": content}}
            )

        def up(**content):
            declare(**content)
            return stack.up(stop_at=Level.REFUSED)

        stack = new_stack({})
        yield SimpleNamespace(
            stack=stack, declare=declare, up=up, mgmt=mgmt, edge=edge, route=route, to_mgmt=to_mgmt
        )


def cut(route, is_cut=True):
    route.intercept = lambda method, path: DROP if is_cut else None


def problems(fleet):
    return "\n".join(
        f"{name}: {why}" for row in fleet.stack.status().rows for name, why in row.problems.items()
    )


def record(fleet, name="edge"):
    return fleet.mgmt.api.get(kinds.MANAGEMENT_CLUSTER.ref(kinds.cluster_id(name)))


def test_a_new_site_that_does_not_answer_or_join_is_left_for_a_later_up(fleet):
    cut(fleet.route)
    with pytest.raises(DeferredError, match="edge does not answer"):
        fleet.up(projects=[SHOP], clusterBindings=[OWNERS], settings={"ui-brand": "one"})
    assert kinds.setting(fleet.mgmt.api, "ui-brand") == "one"

    cut(fleet.route, False)
    fleet.edge.set_fault(f"Deployment/{agent.AGENT.name}", "no route")
    with pytest.raises(DeferredError, match="edge has not joined Rancher"):
        fleet.up(projects=[SHOP], clusterBindings=[OWNERS])
    assert agent.server(fleet.edge.api)
    assert fleet.edge.api.get(NAMESPACE.ref("shop")) is None

    fleet.edge.set_fault(f"Deployment/{agent.AGENT.name}", None)
    eventually(lambda: "Connected" in str(record(fleet)["status"]) if "status" in record(fleet) else None)
    result = fleet.up(projects=[SHOP], clusterBindings=[OWNERS])
    assert ("Namespace", "add") in {(each.kind, each.action) for each in result.review.changes}
    assert annotation(fleet.edge.api.get(NAMESPACE.ref("shop")), kinds.PROJECT_ID)


def test_with_no_change_for_a_dead_site_the_rest_succeeds_and_names_it(fleet):
    cut(fleet.route)
    fleet.declare(projects=[SHOP], settings={"ui-brand": "two"})
    result = fleet.stack.up(stop_at=Level.REFUSED, refresh=True)
    assert kinds.setting(fleet.mgmt.api, "ui-brand") == "two"
    assert fleet.mgmt.api.list(kinds.CLUSTER_BINDING, kinds.cluster_id("edge")) == [], (
        "deletions are not skipped"
    )
    assert "cluster edge holds, as it does not answer" in "\n".join(result.review.unknown)
    assert [each for each in result.review.consequences if each.subject == "cluster edge"] == []
    assert problems(fleet).startswith("edge: down: cannot reach")


def test_a_change_for_it_waits_and_a_later_up_catches_up(fleet, in_sandbox, capsys):
    """Even one that would delete Pulumi's resources."""
    fleet.declare(projects=[{"name": "mail", "cluster": "local"}])
    assert main(["up", str(fleet.stack.file), "--stop-at=refused"]) == 1
    assert "changes wait for these sites" in (said := capsys.readouterr().err)
    assert said.endswith("edge does not answer\n")
    assert "edge: deferred" in problems(fleet)
    titles = {each["spec"]["displayName"] for each in fleet.mgmt.api.list(kinds.PROJECT)}
    assert titles >= {"shop", "mail"}

    cut(fleet.route, False)
    fleet.up(projects=[{"name": "mail", "cluster": "local"}, SHOP | {"name": "shop", "namespaces": ["till"]}])
    assert annotation(fleet.edge.api.get(NAMESPACE.ref("shop")), kinds.PROJECT_ID) is None
    assert annotation(fleet.edge.api.get(NAMESPACE.ref("till")), kinds.PROJECT_ID)
    assert fleet.stack.status().healthy


def test_what_cannot_change_is_refused_though_the_site_is_down(fleet):
    """Rancher's record of it would be written meanwhile."""
    cut(fleet.route)
    fleet.declare(imports=[{"cluster": "edge", "harvester": True}])
    with pytest.raises(RefusedError, match="whether edge is a Harvester"):
        fleet.stack.up(stop_at=Level.REFUSED)


@pytest.mark.long
def test_a_management_cluster_that_does_not_answer_still_stops_the_run(fleet):
    fleet.declare()
    cut(fleet.to_mgmt)
    try:
        with pytest.raises(RunFailedError, match="cluster mgmt: cannot reach"):
            fleet.stack.preview()
    finally:
        cut(fleet.to_mgmt, False)


def test_a_dead_site_goes_in_one_up_with_a_consent_that_names_it(fleet):
    cut(fleet.route)
    with pytest.raises(RefusedError, match=r"cluster edge: does not answer.*`content.forceRemove`"):
        fleet.up(imports=[])
    manual = {"cluster": "far", "manual": True, "labels": {"site": "far"}}
    result = fleet.up(imports=[manual], forceRemove=["edge"])
    assert "dropped as it is" in str(result.review.consequences)
    assert record(fleet) is None
    assert '"edge"' not in str(fleet.stack._runner.state()).replace("'", '"').replace('["edge"]', "")

    fleet.outputs = result.outputs["harvester-mcm"]["imports"]["far"]
    assert (fleet.outputs["connected"], label(record(fleet, "far"), "site")) == (False, "far")


def test_an_import_without_a_kubeconfig_joins_by_its_command(fleet, sandbox, start_cluster):
    assert "far: down: has not dialled in" in problems(fleet)
    far = start_cluster("far")
    environment = sandbox.environment() | {"KUBECONFIG": str(far.kubeconfig), "no_proxy": "*"}
    subprocess.run(
        fleet.outputs["registrationCommand"].get_secret_value(), shell=True, check=True, env=environment
    )
    eventually(lambda: "Connected" in str(record(fleet, "far").get("status")))
    result = fleet.up(imports=[{"cluster": "far", "manual": True}])
    assert result.outputs["harvester-mcm"]["imports"]["far"]["connected"] is True


def test_no_consent_covers_a_cluster_that_a_component_runs_on():
    clusters = {name: {"kubeconfig": name} for name in ("mgmt", "harvester")}
    mcm = {"cluster": "harvester", "manager": "mgmt", "content": {"forceRemove": ["edge", "mgmt"]}}
    assert mistakes({"clusters": clusters, "harvesterMcm": mcm}) == [
        "harvesterMcm.content.forceRemove: a component runs on mgmt, so it is no site; take it out"
    ]
