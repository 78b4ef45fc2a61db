"""Taking hosts out for repair, bringing them back, and rebooting them once."""

from contextlib import contextmanager

import pytest
import yaml

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts.firmware.objects import SETTINGS
from metalfleet.components.common.metal3 import HOST, MAINTENANCE
from metalfleet.components.self_managed_rancher.pivot import hosts as pivot
from metalfleet.components.self_managed_rancher.pivot.pivot_cluster import PivotCluster
from metalfleet.kube.objects import SECRET, Kind, annotation, dig
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from support.bare_metal import IMAGE, IMAGED, OTHER_IMAGE, host
from support.nodes import PlayedNodes
from support.rancher import eventually
from support.settings import on

MACHINE = Kind("cluster.x-k8s.io/v1beta2", "Machine")
SKIP, UNHEALTHY = "cluster.x-k8s.io/skip-remediation", "capm3.metal3.io/unhealthy"
DETACHED = "baremetalhost.metal3.io/detached"
OUT = {"maintenance": True}
REBOOTED = ["powered off", "powered on"]


@pytest.fixture(scope="module")
def played_machines(cluster):
    with cluster.asleep(MACHINE.kind):
        Simulator(cluster).serve([Served(MACHINE, "machines")])
        yield


def holds(rack, machine):
    marks = dig(rack.live(machine), "metadata", "annotations", default={})
    return {key: value for key, value in marks.items() if key not in ("woken", "metalfleet.io/login")}


def test_a_rack_is_left_alone_and_comes_back_as_it_was(rack):
    machines = [
        host(labels={"rack": "r1"}, **IMAGED),
        host(labels={"rack": "r1"}),
        host(labels={"rack": "r2"}),
    ]
    imaged, idle, other = machines
    rack.up(*machines)
    rack.api.patch(rack.ref(idle), {"metadata": {"annotations": {UNHEALTHY: "theirs"}}}, manager="capm3")
    before, events = [holds(rack, each) for each in machines], [rack.since(each) for each in machines]
    group = {"hostGroups": [{"match": {"labels": {"rack": "r1"}}, "settings": OUT}]}
    assert "goes into maintenance" in rack.says(*machines, **group)
    rack.up(*machines, **group)
    assert [rack.live(each)["status"]["operationalStatus"] for each in machines] == [
        "detached",
        "detached",
        "OK",
    ]
    assert [UNHEALTHY in holds(rack, each) for each in machines] == [True, True, False]
    rack.switch(imaged, on=False)
    assert rack.drift() == []
    reimaged = imaged | {"image": OTHER_IMAGE, "reimage": IMAGE["url"]}
    rack.refuses(
        "is in maintenance, so the operator would neither deprovision", reimaged, idle, other, **group
    )
    assert not rack.is_on(imaged)
    assert "is powered on if it is off" in rack.says(*machines)
    rack.up(*machines)
    rack.shows(imaged, "status", "poweredOn", value=True)
    assert [holds(rack, each) for each in machines] == before
    assert [each() for each in events] == [["powered on"], [], []]


def test_a_host_that_has_failed_or_is_new_goes_into_maintenance_without_a_boot(rack):
    failing, unboxed = host(), host(**IMAGED)
    rack.agent(failing, "no link")
    with pytest.raises(Failure, match="no link"):
        rack.up(failing)
    rack.up(failing | OUT, unboxed | OUT, timeoutSeconds=30)
    rack.agent(failing, None)
    assert (rack.events(failing), rack.events(unboxed), rack.drift()) == ([], [], [])
    said = rack.says(failing, unboxed)
    assert f"{unboxed['name']}: its root disk is overwritten" in said
    assert f"{failing['name']}, {unboxed['name']}: is rebooted into the agent" in said
    rack.up(failing, unboxed)
    assert (rack.events(failing), rack.events(unboxed)) == (["inspected"], ["inspected", "imaged"])


def test_a_board_that_is_replaced_during_maintenance_is_enrolled_when_the_host_comes_back(rack):
    rack.up(machine := host())
    events = rack.since(machine)
    mended = machine | {"bootMACAddress": host()["bootMACAddress"], "replacesMAC": machine["bootMACAddress"]}
    rack.up(machine | OUT)
    rack.up(mended | OUT)
    assert events() == []
    rack.up(mended)
    assert events() == ["inspected"]


def test_holds_that_were_there_before_outlast_maintenance(rack):
    rack.up(running := host(state="running"), held := host())
    rack.api.patch(rack.ref(held), {"metadata": {"annotations": {DETACHED: "theirs"}}}, manager="kubectl")
    before = [holds(rack, each) for each in (running, held)]
    rack.up(running | OUT, held | OUT)
    rack.up(running, held)
    assert [holds(rack, each) for each in (running, held)] == before


def test_a_reboot_happens_once_and_only_to_a_host_that_runs_a_system(rack):
    rack.up(*(machines := [host(reboot=1, **IMAGED), host(reboot=1), host(state="running", attach=True)]))
    events, raised = [rack.since(each) for each in machines], [each | {"reboot": 2} for each in machines]
    assert "runs no system, so raising `reboot` does nothing" in rack.says(*raised)
    rack.up(*raised)
    assert (rack.up(*raised), rack.drift()) == ({}, [])
    rack.up(*(each | {"reboot": 0} for each in machines))
    assert [each() for each in events] == [REBOOTED, [], ["restarted"]]


def test_a_reboot_that_has_not_begun_is_taken_back_by_a_revert(rack):
    rack.up(machine := host(**IMAGED))
    events = rack.since(machine)
    with rack.cluster.asleep(HOST.kind):
        with pytest.raises(Failure, match="still shutting down"):
            rack.up(machine | {"reboot": 1}, timeoutSeconds=1)
        rack.up(machine)
    rack.up(machine | {"online": True, "description": "seen by the operator"})
    assert events() == []


@contextmanager
def played(apps, rack, machines, etcd):
    nodes = PlayedNodes(apps, rack.namespace, machines, etcd)
    try:
        yield nodes
    finally:
        nodes.delete(machines)


@pytest.fixture
def control_plane(sandbox, rack, apps, unique):
    """Three hosts that are the etcd nodes of a cluster of the stack."""
    rack.base = on(sandbox, mgmt=rack.cluster, apps=apps)
    rack.up(*(machines := [host(f"{unique}-{n}", nodeOf="apps", **IMAGED) for n in range(3)]))
    with played(apps, rack, machines, machines) as nodes:
        yield machines, nodes


def test_a_node_stays_drained_until_it_is_ready_again_and_etcd_keeps_its_quorum(rack, control_plane):
    (first, second, third), nodes = control_plane
    name = first["name"]
    rack.refuses("would lose its etcd quorum, which takes 2 of 3", first | OUT, second | OUT, third)
    rack.up(first | OUT, second, third)
    assert (nodes.is_cordoned(name), nodes.has_pod(name)) == (True, False)
    for edit in (OUT, {"reboot": 1}):
        rack.refuses("would lose its etcd quorum", first | OUT, second | edit, third)
    assert "loses its etcd quorum" in rack.says(first | OUT, second | OUT | {"allowQuorumLoss": True}, third)
    nodes.boot(name, ready="Unknown")
    with pytest.raises(Failure, match=rf"did not come back from maintenance(?s:.*){name}: not ready"):
        rack.up(first, second, third, timeoutSeconds=3)
    assert nodes.is_cordoned(name)
    nodes.boot(name)
    rack.up(first, second, third)
    assert not nodes.is_cordoned(name)


def test_the_members_of_etcd_reboot_one_at_a_time_whatever_the_limit(rack, control_plane):
    machines, nodes = control_plane

    def cordoned(_):
        return sum(nodes.is_cordoned(each["name"]) for each in machines)

    with nodes.following_power(rack, machines, cordoned) as boots:
        rack.up(*(each | {"reboot": 1} for each in machines), rollout={"maxUnavailable": "100%"})
    assert (boots, cordoned(None)) == ([(each["name"], True, 1) for each in machines], 0)


def test_no_consent_shuts_down_the_only_node_of_the_cluster_that_would_start_it_again(rack):
    rack.up(machine := host(nodeOf="mgmt", allowQuorumLoss=True, **IMAGED), waitForHosts=False)
    rack.reaches(machine, "provisioned")
    serviced = {"firmware": {"settings": {"ProcTurboMode": "Disabled"}, "servicing": "reboot"}}
    eventually(lambda: dig(rack.api.get(SETTINGS.ref(machine["name"], rack.namespace)), "status"))
    with played(rack.cluster, rack, [machine], [machine]) as nodes:
        for edit in ({"reboot": 1}, serviced, OUT):
            rack.refuses("it runs the operator and Ironic", machine | edit, timeoutSeconds=5)
        assert not nodes.is_cordoned(machine["name"])


def test_a_pivot_waits_for_work_on_a_host_but_not_for_one_that_was_taken_out_midway(rack):
    busy, unboxed = host(), host(**OUT)
    rack.agent(busy, "stall")
    rack.up(busy, unboxed, waitForHosts=False)
    rack.reaches(busy, "inspecting")
    rack.shows(unboxed, "status", "operationalStatus", value="detached")
    side = PivotCluster("temporary", rack.cluster.kubeconfig.read_text(), None, "", 1)
    with pytest.raises(Failure, match=f"{busy['name']} is inspecting") as waited:
        pivot.hold(side, rack.namespace)
    assert f"{unboxed['name']} is" not in str(waited.value)
    rack.agent(busy, None)
    rack.reaches(busy, "available")
    pivot.hold(side, rack.namespace)
    states = pivot.states(rack.api, rack.namespace)
    assert states == {busy["name"]: "available", unboxed["name"]: "registering"}

    # A move leaves the status behind.
    rack.api.patch(rack.ref(unboxed), {"status": None}, status=True)
    pivot.release(side, rack.namespace)
    rack.shows(unboxed, "status", "operationalStatus", value="detached")
    pivot.require_states(rack.api, rack.namespace, states)
    assert (rack.events(unboxed), UNHEALTHY in holds(rack, unboxed)) == ([], True)


@pytest.fixture
def claimed(rack, apps, played_machines, unique):
    """Three hosts that the control plane of a cluster of Cluster API has claimed."""
    rack.up(*(machines := [host(f"{unique}-{n}") for n in range(3)]))
    rack.api.apply(
        SECRET.new("edge-kubeconfig", rack.namespace, stringData={"value": apps.kubeconfig.read_text()})
    )
    for each in machines:
        name = each["name"]
        infrastructure = {
            "apiGroup": "infrastructure.cluster.x-k8s.io",
            "kind": "Metal3Machine",
            "name": f"m3-{name}",
        }
        spec = {
            "clusterName": "edge",
            "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": infrastructure,
        }
        labels = {"cluster.x-k8s.io/control-plane": ""}
        rack.api.apply(MACHINE.new(name, rack.namespace, labels=labels, spec=spec), manager="capi")
        rack.api.patch(
            MACHINE.ref(name, rack.namespace), {"status": {"nodeRef": {"name": name}}}, status=True
        )
        rack.claim(each, f"m3-{name}")
    with played(apps, rack, machines, machines) as nodes:
        yield machines, nodes


def marks_of(rack, name):
    machine = rack.api.get(MACHINE.ref(name, rack.namespace))
    return annotation(machine, SKIP) is not None, annotation(machine, MAINTENANCE)


def test_a_claimed_host_is_drained_and_its_machine_spared_during_maintenance(rack, claimed):
    (first, second, third), nodes = claimed
    name = first["name"]
    assert "is drained from cluster edge first" in rack.says(first | OUT, second, third)
    rack.up(first | OUT, second, third)
    assert (marks_of(rack, name), nodes.is_cordoned(name), nodes.has_pod(name)) == ((True, name), True, False)
    rack.refuses("cluster edge would lose its etcd quorum", first | OUT, second | OUT, third)
    rack.up(first, second, third)
    assert (marks_of(rack, name), nodes.is_cordoned(name)) == ((False, None), False)

    theirs = {"metadata": {"annotations": {SKIP: ""}}}
    rack.api.patch(MACHINE.ref(name, rack.namespace), theirs, manager="kubectl")
    rack.api.delete(SECRET.ref("edge-kubeconfig", rack.namespace))
    rack.refuses("cannot be drained, as cluster edge .* is missing", first | OUT, second, third)
    rack.up(first | OUT, second, third, rollout={"down": [name]})
    assert marks_of(rack, name) == (True, name)
    rack.api.apply(SECRET.new("edge-kubeconfig", rack.namespace, stringData={"value": nodes.kubeconfig}))
    rack.up(first, second, third)
    assert marks_of(rack, name) == (True, None)


def test_a_claimed_host_is_drained_and_its_machine_spared_while_it_is_serviced(rack, claimed):
    (first, *others), nodes = claimed
    name, events = first["name"], rack.since(first)
    firmware = {"firmware": {"settings": {"ProcTurboMode": "Disabled"}, "servicing": "reboot"}}
    with nodes.following_power(rack, [first], lambda name: marks_of(rack, name)) as boots:
        rack.up(first | firmware, *others, waitForHosts=False)
    assert (boots, events()) == ([(name, True, (True, None))], [*REBOOTED, "BIOS set"])
    assert (marks_of(rack, name), nodes.is_cordoned(name)) == ((False, None), False)


def test_a_kubeconfig_secret_that_names_a_local_file_is_not_used(rack, claimed):
    (first, *others), nodes = claimed
    document = yaml.safe_load(nodes.kubeconfig)
    document["users"][0]["user"] = {"tokenFile": "token"}
    rack.api.apply(
        SECRET.new("edge-kubeconfig", rack.namespace, stringData={"value": yaml.safe_dump(document)})
    )
    rack.refuses("has `tokenFile`, and only credentials within it are used", first | OUT, *others)
