"""Large fleets in which something is always down, on the real engine."""

import random
import threading
import time
from contextlib import suppress

import psutil
import pytest

from metalfleet.automation import DeferredError, Level, Stack
from metalfleet.components.common.metal3 import HOST
from metalfleet.components.ocm_fleet.kinds import MANAGED_CLUSTER
from metalfleet.components.rancher import kinds
from metalfleet.kube.objects import is_true, label
from metalfleet.sandbox.played_site import PlayedSite
from metalfleet.sandbox.simulator import Simulator
from support import ocm_fleet
from support.bare_metal import IMAGED, fleet, host
from support.direct import DirectStack
from support.rancher import eventually, run_rancher
from support.relay import DROP, Relay
from support.rollouts import Outages, reimaged
from support.settings import on

pytestmark = [pytest.mark.long, pytest.mark.timeout(1500)]


@pytest.fixture(scope="module")
def metal3(sandbox, cluster):
    DirectStack(sandbox).up({**on(sandbox, mgmt=cluster), "bareMetal": fleet()})
    return cluster


def stack_of(project, sandbox):
    return Stack(project.stack, project.folder, env=sandbox.environment())


def test_200_hosts_in_5_racks_are_never_over_the_limit_whatever_fails_or_is_killed(
    sandbox, metal3, new_project
):
    def config(hosts):
        rollout = {"maxUnavailable": "5%", "by": "rack"}
        return on(sandbox, mgmt=metal3) | {
            "bareMetal": fleet(*hosts, mode="existing", namespace="dc", rollout=rollout)
        }

    seeded, project = random.Random(18), new_project()
    hosts = [host(f"h{n:03}", labels={"rack": f"r{n % 5}"}, **IMAGED) for n in range(200)]
    project.up(config(hosts))
    outages, failing = Outages(metal3.api, "dc"), {each["name"] for each in seeded.sample(hosts, 4)}
    for name in failing:
        metal3.set_fault(f"Agent/{name}", "no disk")
    project.configure(config(reimaged(hosts)))
    kills, endings = sorted(seeded.sample(range(1, 200), 4)), []
    while not endings or endings[-1] != "done":
        run = project.start("up", "--yes", "--skip-preview")
        threading.Thread(target=lambda run=run: setattr(run, "said", run.stdout.read())).start()
        while run.poll() is None and not (kills and len(outages.order) >= kills[0]):
            time.sleep(0.02)
        if run.poll() is None:
            for process in (*psutil.Process(run.pid).children(recursive=True), psutil.Process(run.pid)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            run.wait()
            del kills[0]
            stack_of(project, sandbox).recover()
            endings.append("killed")
        elif run.returncode:
            said = eventually(lambda run=run: getattr(run, "said", None))
            failed = {name for name in failing if f"{name}: provisioning error" in said}
            assert failed, said
            for name in failed:
                metal3.set_fault(f"Agent/{name}", None)
            failing -= failed
            endings.append("failed")
        else:
            endings.append("done")
    assert (endings.count("killed"), "failed" in endings, failing) == (4, True, set())
    assert (outages.most, outages.most_racks, outages.out) == (10, 1, {})
    assert {metal3.events(each["name"]).count("deprovisioned") for each in hosts} == {1}
    assert {metal3.events(each["name"]).count("imaged") for each in hosts} == {2}


def test_a_rollout_outlives_an_outage_of_minutes(sandbox, metal3, new_project):
    """It begins with the write of the second wave, where no wait covers it."""
    hosts, project, cut = [host(f"far{n}", **IMAGED) for n in range(3)], new_project(), []

    def intercept(method, path):
        if not cut and (method, path.rpartition("/")[2]) == ("PATCH", "far1"):
            cut.append(time.monotonic() + 130)
        return DROP if cut and time.monotonic() < cut[0] else None

    with Relay(metal3) as relay:
        where = on(sandbox, mgmt=relay)
        project.up(where | {"bareMetal": fleet(*hosts, mode="existing", namespace="far")})
        relay.intercept = intercept
        said = project.up(where | {"bareMetal": fleet(*reimaged(hosts), mode="existing", namespace="far")})
    assert "still trying" in said
    assert [metal3.events(each["name"]).count("imaged") for each in hosts] == [2] * 3
    assert len(metal3.api.list(HOST, "far")) == 3


def test_60_imports_of_which_5_are_down(sandbox, start_cluster, new_project, tmp_path):
    mgmt, harvester, project = start_cluster(), start_cluster("harvester"), new_project()
    run_rancher(mgmt)
    sites = {f"site{n:02}": PlayedSite(f"site{n:02}", Simulator(mgmt), tmp_path) for n in range(60)}
    dead, stack = sorted(random.Random(18).sample([*sites], 5)), stack_of(project, sandbox)

    def up(names, **content):
        clusters = on(sandbox, mgmt=mgmt, harvester=harvester, **{name: sites[name] for name in names})
        mcm = {"cluster": "harvester", "manager": "mgmt", "uiExtension": {"existing": True}}
        project.configure(clusters | {"harvesterMcm": mcm | {"content": {"imports": [*names], **content}}})
        return stack.up(stop_at=Level.REFUSED)

    def connected():
        return {
            each["spec"]["displayName"]
            for each in mgmt.api.list(kinds.MANAGEMENT_CLUSTER)
            if is_true(each, "Connected")
        }

    try:
        for name in dead:
            sites[name].answers.clear()
        with pytest.raises(DeferredError) as deferred:
            up(sites)
        assert ([*deferred.value.sites], sites.keys() - connected()) == (dead, {*dead})
        for name in dead:
            sites[name].answers.set()
        up(sites)
        assert sites.keys() <= connected()

        for name in dead:
            sites[name].answers.clear()
        result = up(sites, settings={"ui-brand": "one"})
        assert kinds.setting(mgmt.api, "ui-brand") == "one"
        assert [name for name in sites if name in str(result.review.unknown)] == dead
        up([name for name in sites if name not in dead], forceRemove=dead)
        assert sorted(sites.keys() - connected()) == dead
    finally:
        for site in sites.values():
            site.close()


def test_60_spokes_of_which_5_do_not_join(sandbox, start_cluster, new_project):
    hub, project = start_cluster(), new_project()
    spokes = [ocm_fleet.spoke(f"site{n:02}", labels={"tier": "edge"}) for n in range(60)]
    dead = sorted(each["name"] for each in random.Random(18).sample(spokes, 5))
    for name in dead:
        hub.set_fault(f"Spoke/{name}", "no route to host")
    said = project.up(on(sandbox, mgmt=hub) | ocm_fleet.fleet(*spokes, joinTimeoutSeconds=15))
    assert [
        each["name"] for each in spokes if f"warning: cluster {each['name']} has not joined" in said
    ] == dead
    with pytest.raises(DeferredError) as deferred:
        stack_of(project, sandbox).up()
    assert [*deferred.value.sites] == dead
    assert sum(label(each, "tier") == "edge" for each in hub.api.list(MANAGED_CLUSTER)) == 55
    assert "no route to host" in stack_of(project, sandbox).status().as_json()

    for name in dead:
        hub.set_fault(f"Spoke/{name}", None)
    eventually(lambda: len(hub.api.list(MANAGED_CLUSTER)) >= 60)
    stack_of(project, sandbox).up()
    assert sum(label(each, "tier") == "edge" for each in hub.api.list(MANAGED_CLUSTER)) == 60
