"""What a preview says of a machine is what then happens to it."""

from unittest import mock

import pytest

from metalfleet.automation import Stack
from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.common.metal3 import PAUSED, phase
from metalfleet.kube.client.api import Api
from metalfleet.kube.objects import Kind, annotation, merge
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from support.bare_metal import IMAGE, IMAGED, OTHER_IMAGE, host
from support.rack import Rack

WIPED = "the partition table of every disk is wiped"
REBUILT = "its RAID is rebuilt, which erases the disks"
MIRROR = {"softwareRAIDVolumes": [{"level": "1"}]}
CONTROLLER = {"hardwareRAIDVolumes": [{"level": "1"}]}
DETACHED = ("status", "operationalStatus")


def said(text, machine):
    """What a preview says of one host, each effect with its level."""
    parts = (line.strip().split(": ", 2) for line in text.splitlines())
    return [
        f"{each[0]}: {each[2]}" for each in parts if len(each) == 3 and machine["name"] in each[1].split(", ")
    ]


@pytest.fixture
def preview(rack, capsys):
    def run(*hosts, **settings):
        capsys.readouterr()
        rack.stack.preview(rack.config(hosts, settings))
        return capsys.readouterr().err

    return run


def moved(machine):
    return merge(machine, {"bmc": {"address": machine["bmc"]["address"].replace("bmc", "moved")}})


def test_with_the_real_engine_power_wipes_and_removals_are_as_announced(rack, new_project, sandbox):
    project = new_project()
    db, idle, mirror = host(state="running"), host(cleaning=True), host(cleaning=True, raid=MIRROR)
    rested, renamed = host(online=False), host(onRemove="deprovision")
    retired, unused = (host(cleaning=True, onRemove="deprovision", **more) for more in (IMAGED, {}))
    adopted = host(adopt=True, online=True)
    rack.enrol_by_hand(adopted, image=IMAGE, online=False, automatedCleaningMode="disabled")
    rack.reaches(adopted, "available")
    rack.switch(db, on=False)
    output = project.up(rack.config([db, idle, mirror, rested, renamed, retired, unused, adopted], {}))
    assert f"destructive: its root disk is overwritten with {IMAGE['url']}" in said(output, adopted)
    assert rack.events(adopted)[-1] == "imaged"
    assert (rack.events(db), rack.is_on(db)) == ([], False)
    assert f"destructive: {WIPED}" in said(output, retired)
    assert f"destructive: {WIPED}" not in said(output, idle)
    assert (rack.events(idle), rack.events(retired)) == (["inspected"], ["inspected", "wiped", "imaged"])

    slipped = [db | {"bmc": rested["bmc"]}, rested | {"bmc": db["bmc"]}]
    twin = {"name": "twin", "bmc": {"address": "IDRAC-virtualmedia://far.example.com:443/"}}
    Rack(sandbox, rack.cluster, rack.namespace).up(
        host("theirs", state="running", bmc={"address": "redfish://far.example.com/redfish/v1/Systems/1"})
    )
    hosts = [*slipped, idle, mirror | {"raid": None}, renamed, retired, unused, adopted, twin]
    output = project.up(rack.config(hosts, {}), fails=True)
    assert f"would take the BMC that {db['name']} has now" in output
    assert "has software RAID, which the operator erases" in output
    assert f"twin: has the BMC of BareMetalHost {rack.namespace}/theirs" in output

    rack.agent(retired, "the disk does not answer")
    rack.agent(idle, "stall")
    rack.api.patch(rack.ref(idle), {"metadata": {"annotations": {marks.INSPECT: ""}}}, manager="kubectl")
    rack.reaches(idle, "inspecting")
    newly = renamed | {"name": "newly", "renamedFrom": renamed["name"]}
    staying = [db, mirror, rested | {"online": None}, newly, adopted]
    project.configure(rack.config(staying, {}))
    review = Stack.from_file(project.file, env=sandbox.environment()).preview()
    about = {
        each["name"]: [
            (found.level, found.effect) for found in review.consequences if found.subject == each["name"]
        ]
        for each in (rested, renamed, retired, unused)
    }
    assert [effect[:9] for _, effect in about[rested["name"]]] == ["stays off"]
    assert [
        (each.old, each.new)
        for change in review.changes
        for each in change.fields
        if each.path == "spec.online"
    ] == [(False, None)]
    assert about[renamed["name"]] == []
    assert (Level.DESTRUCTIVE, WIPED) in about[retired["name"]]
    assert max(about[unused["name"]]) == (Level.DISRUPTIVE, "is powered off")
    assert "the disk does not answer" in project.up(fails=True)
    assert "deletionTimestamp" not in rack.live(retired)["metadata"]

    rack.agent(retired, None)
    with project.start("up", "--yes", "--skip-preview") as run:
        try:
            rack.shows(idle, "metadata", "annotations", marks.DETACHED_BY_US, value="true")
        finally:
            rack.agent(idle, None)
        output, _ = run.communicate()
    assert run.returncode == 0, output
    assert [rack.live(each) for each in (idle, retired, unused)] == [None] * 3
    assert rack.events(idle) == ["inspected", "inspected"]
    assert rack.events(retired)[3:] == ["deprovisioned", "wiped", "powered off"]
    assert rack.events(unused) == rack.events(rested) == ["inspected", "powered off"]
    assert (rack.events(renamed), rack.events(db)) == (["inspected"], [])


def test_a_wipe_is_announced_with_the_image_that_causes_it(rack, preview):
    first, claimed, late = host(cleaning=True), host(cleaning=True), host(**IMAGED)
    text = preview(first, claimed, late)
    [warning] = [line for line in said(text, claimed) if line.startswith("destructive")]
    assert warning.startswith("destructive: nothing is erased yet")
    assert "Cluster API" in warning
    rack.up(first, claimed, late)
    assert rack.events(claimed) == ["inspected"]
    rack.claim(claimed)
    assert rack.events(claimed) == ["inspected", "wiped", "imaged"]

    first, late = first | IMAGED, late | {"cleaning": True}
    text = preview(first, claimed, late)
    assert f"destructive: {WIPED}" in said(text, first)
    assert [line[:19] for line in said(text, late)] == ["notice: from now on"]
    rack.up(first, claimed, late)
    assert (rack.events(first)[1:], rack.events(late)[1:]) == (["wiped", "imaged"], ["imaged"])

    emptied = first | {"image": None, "reimage": IMAGE["url"]}
    assert f"destructive: {WIPED}" in said(preview(emptied, claimed, late), first)
    rack.up(emptied, claimed, late)
    assert f"destructive: {WIPED}" not in said(preview(first, claimed, late), first)
    rack.up(first, claimed, late)
    assert rack.events(first)[3:] == ["deprovisioned", "wiped", "imaged"]


def test_a_host_that_is_held_off_is_imaged_and_wiped_only_when_it_is_powered_on(rack, preview):
    machine = host(cleaning=True)
    rack.up(machine | {"online": False})
    for image in (IMAGE, OTHER_IMAGE):
        machine |= IMAGED | {"image": image}
        assert not [line for line in said(preview(machine), machine) if not line.startswith("notice")]
        rack.up(machine)
    assert rack.events(machine) == ["inspected", "powered off"]
    assert said(preview(machine | {"online": True}), machine) == [
        f"destructive: its root disk is overwritten with {OTHER_IMAGE['url']}",
        f"destructive: {WIPED}",
        "notice: is powered on",
    ]
    rack.up(machine | {"online": True})
    assert rack.events(machine)[2:] == ["powered on", "wiped", "imaged"]


def test_a_new_host_is_held_on_and_the_preview_says_so(rack, preview):
    machine = host(spec={"inspectionMode": "disabled"})
    rack.switch(machine, on=False)
    assert said(preview(machine), machine) == [
        "notice: is powered on if it is off, and again whenever it is shut down"
    ]
    rack.up(machine)
    rack.shows(machine, "status", "poweredOn", value=True)
    assert rack.events(machine) == ["powered on"]


def test_a_running_host_is_attached_only_with_consent_and_detached_again_without_it(rack, preview):
    machine = host(state="running")
    rack.switch(machine, on=False)
    assert "has no effect" in said(preview(machine | {"online": True}), machine)[0]
    rack.up(machine | {"online": True})
    assert annotation(rack.live(machine), marks.DETACHED) == ""
    machine = moved(machine)
    rack.up(machine)
    assert (marks.is_detached(rack.live(machine)), rack.events(machine)) == (True, [])

    attached = machine | {"attach": True}
    assert "is powered on if it is off" in said(preview(attached), machine)[0]
    rack.up(attached)
    assert rack.events(machine) == ["powered on"]
    assert said(preview(machine), machine)[0].startswith("notice: is detached, with no power action")
    rack.up(machine)
    assert marks.is_detached(rack.live(machine))
    rack.switch(machine, on=False)
    rack.stack.refresh()
    assert rack.up(machine) == {}
    rack.stack.destroy()
    assert rack.events(machine) == ["powered on"]


def test_the_login_of_a_running_host_is_checked_at_enrolment(rack):
    machine = host(state="running")
    rack.switch(machine, on=False)
    with pytest.raises(Failure, match="the BMC refused the login"):
        rack.up(merge(machine, {"bmc": {"password": "wrong"}}))
    rack.up(moved(machine))
    live = rack.live(machine)
    assert (phase(live), marks.is_detached(live), rack.events(machine)) == (
        "externally provisioned",
        True,
        [],
    )


def test_a_host_that_becomes_running_keeps_its_power_and_is_not_left_on_offer(rack):
    idle, waiting, provisioned = host(), host(online=False, **IMAGED), host(**IMAGED)
    rack.up(idle, waiting, provisioned)
    before = [rack.events(each) for each in (idle, waiting, provisioned)]
    running = [
        each | {"state": "running", "online": None, "image": None}
        for each in (moved(idle), waiting, provisioned)
    ]
    rack.up(*running)
    assert [(phase(live), marks.is_detached(live)) for live in map(rack.live, running)] == [
        ("externally provisioned", True),
        ("externally provisioned", True),
        ("provisioned", True),
    ]
    rack.refuses("set `attach: true`", *running[:2], provisioned)
    rack.up(*running[:2], provisioned | {"attach": True})
    assert not marks.is_detached(rack.live(provisioned))
    assert [rack.events(each) for each in running] == before


def test_raid_is_announced_exactly_when_it_is_built_or_cleared(rack, preview):
    def raid(volumes, **more):
        return host(cleaning=True, raid=volumes, **more)

    mirror, controller, in_use, empty = (
        raid(MIRROR),
        raid(CONTROLLER),
        raid(MIRROR, **IMAGED),
        raid({"softwareRAIDVolumes": []}),
    )
    hosts = [mirror, controller, in_use, empty]

    def check(*edited):
        text, before = preview(*edited), [rack.events(each).count("erased for RAID") for each in hosts]
        rack.up(*edited)
        announced = ["RAID is rebuilt" in str(said(text, each)) for each in hosts]
        for each, count, expected in zip(hosts, before, announced, strict=True):
            if expected and count:
                rack.shows(each, "status", "provisioning", "raid", "softwareRAIDVolumes", value=[])
            assert rack.events(each).count("erased for RAID") == count + expected
        return announced

    assert check(*hosts) == [True, True, True, False]
    assert rack.live(mirror)["spec"]["raid"] == MIRROR | {"hardwareRAIDVolumes": None}
    assert check(*(each | {"labels": {"rack": "r2"}} for each in hosts)) == [False] * 4
    dropped = [each | {"raid": None, "cleaning": False} for each in hosts]
    for lost in (dropped[0], mirror | {"raid": None}, mirror | {"raid": {}}):
        rack.refuses("has software RAID", lost, *hosts[1:])
    assert check(mirror | {"raid": {"softwareRAIDVolumes": []}}, *dropped[1:]) == [True, False, False, False]


@pytest.mark.parametrize(
    ("state", "fields", "outcome"),
    [
        ("inspecting", {"inspection": 1}, "inspected"),
        ("preparing", {"cleaning": True, "raid": CONTROLLER}, "erased for RAID"),
        ("provisioning", IMAGED, "imaged"),
    ],
)
def test_work_under_way_outlasts_a_removal_and_holds_up_a_move(rack, state, fields, outcome):
    machine = host()
    rack.up(machine)
    rack.agent(machine, "stall")
    machine |= fields
    rack.up(machine, waitForHosts=False, timeoutSeconds=1)
    rack.reaches(machine, state)
    rack.refuses(f"its BMC cannot move while it is {state}", moved(machine))
    with pytest.raises(Failure, match=f"{machine['name']}: {state}"):
        rack.stack.destroy()
    rack.agent(machine, None)
    rack.shows(machine, *DETACHED, value="detached")
    rack.stack.destroy()
    assert (rack.live(machine), rack.events(machine)) == (None, ["inspected", outcome])


def test_a_host_whose_inspection_has_failed_can_be_moved_and_removed(rack):
    machine = host()
    rack.agent(machine, "the agent never called back")
    for each in (machine, moved(machine)):
        rack.up(each, waitForHosts=False)
        rack.shows(machine, "status", "errorType", value="inspection error")
    rack.stack.destroy()
    assert (rack.live(machine), rack.events(machine)) == (None, [])


def test_a_failed_wipe_keeps_the_host_away_from_cluster_api_until_it_is_put_back(rack):
    machine, others = host(cleaning=True, onRemove="deprovision", raid=MIRROR, **IMAGED), [host(), host()]
    rack.up(machine, *others)
    rack.agent(machine, "the disk does not answer")
    with pytest.raises(Failure, match=r"(?s)the disk does not answer.*may not be wiped"):
        rack.up(*others)
    assert annotation(rack.live(machine), "capi.metal3.io/unhealthy")
    rack.agent(machine, None)
    rack.reaches(machine, "available")
    rack.up(machine, *others)
    assert annotation(rack.live(machine), "capi.metal3.io/unhealthy") is None
    assert phase(rack.live(machine)) == "provisioned"


def test_a_decommissioning_says_what_it_leaves_undone(rack, preview):
    stays_on = host(onRemove="deprovision", disablePowerOff=True, **IMAGED)
    others = [host(), host()]
    rack.up(stays_on, *others)
    for mark, reason in ((marks.DETACHED, "cannot be deprovisioned"), (PAUSED, "is paused")):
        rack.api.patch(rack.ref(stays_on), {"metadata": {"annotations": {mark: ""}}}, manager="kubectl")
        rack.refuses(reason, *others)
        rack.api.patch(rack.ref(stays_on), {"metadata": {"annotations": {mark: None}}}, manager="kubectl")
    assert said(preview(*others), stays_on) == [
        "destructive: is deprovisioned and rebooted, and stays on",
        "notice: has no `cleaning`, so its disks keep what they hold",
    ]
    rack.up(*others)
    assert rack.events(stays_on) == ["inspected", "imaged", "deprovisioned"]


@pytest.mark.parametrize("edit", ["remove", "rename"])
def test_no_single_read_that_finds_nothing_gets_an_attached_host_deleted(rack, edit):
    machine, others = host(), [host(), host()]
    rack.up(machine, *others)
    rack.cluster.set_fault(f"BareMetalHost/{machine['name']}", "stall")
    renamed = [machine | {"name": f"{machine['name']}-new", "renamedFrom": machine["name"]}] * (
        edit == "rename"
    )
    get, reads = Api.get, []

    def forgetful(api, ref):
        if ref == rack.ref(machine):
            reads.append(ref)
            if len(reads) == lost:
                return None
        return get(api, ref)

    for lost in (3, 4, 5):
        reads.clear()
        with mock.patch.object(Api, "get", forgetful), pytest.raises(Failure):
            rack.up(*others, *renamed, timeoutSeconds=1, waitForHosts=False)
        assert len(reads) >= lost
        assert "deletionTimestamp" not in rack.live(machine)["metadata"]
    assert rack.events(machine) == ["inspected"]


def test_an_adopted_host_is_judged_against_what_is_there(rack, preview):
    cleaned, pending, mirror, db, unreached = hosts = [host(adopt=True) for _ in range(5)]
    rack.enrol_by_hand(cleaned, image=IMAGE, automatedCleaningMode="metadata")
    rack.enrol_by_hand(pending, image=IMAGE, online=False, automatedCleaningMode="disabled")
    rack.enrol_by_hand(mirror, raid=MIRROR, automatedCleaningMode="disabled")
    rack.enrol_by_hand(db, externallyProvisioned=True, automatedCleaningMode="disabled")
    rack.enrol_by_hand(
        unreached, bmc=unreached["bmc"] | {"credentialsName": "lost"}, automatedCleaningMode="disabled"
    )
    states = ("provisioned", "available", "available", "externally provisioned", "registering")
    for machine, state in zip(hosts, states, strict=True):
        rack.reaches(machine, state)
    rack.refuses("set `reimage", cleaned | IMAGED | {"image": OTHER_IMAGE})
    rack.refuses("cannot be undone in place", db)
    assert "RAID is rebuilt" in preview(mirror | {"cleaning": True, "raid": {"softwareRAIDVolumes": []}})
    assert "powered off if it is on" in preview(moved(pending))

    declared = [cleaned, pending | {"online": True}, mirror, db | {"state": "running"}, unreached]
    text = preview(*declared)
    assert [said(text, each)[:1] for each in (cleaned, pending, mirror, unreached)] == [
        ["notice: from now on, its disks are not wiped when it is provisioned or deprovisioned"],
        [f"destructive: its root disk is overwritten with {IMAGE['url']}"],
        [],
        ["disruptive: is rebooted into the agent for inspection"],
    ]
    assert "is detached, with no power action" in said(text, db)[0]
    rack.up(*declared)
    assert [rack.events(each)[-1:] for each in hosts] == [
        ["imaged"],
        ["imaged"],
        ["erased for RAID"],
        [],
        ["inspected"],
    ]
    assert rack.events(mirror).count("erased for RAID") == 1


@pytest.mark.parametrize("state", ["inspecting", "preparing", "deprovisioning"])
def test_moving_the_bmc_of_a_failed_host_names_the_work_that_is_tried_again(rack, preview, state):
    machine = host(cleaning=True, **IMAGED if state == "deprovisioning" else {})
    rack.up(machine)
    rack.agent(machine, "the agent never called back")
    edit, announced, done = {
        "inspecting": (
            {"inspection": 1},
            "disruptive: is rebooted into the agent for inspection",
            ["inspected"],
        ),
        "preparing": ({"raid": MIRROR}, f"destructive: {REBUILT}", ["erased for RAID"]),
        "deprovisioning": (
            {"image": None, "reimage": IMAGE["url"]},
            f"destructive: {WIPED}",
            ["deprovisioned", "wiped"],
        ),
    }[state]
    machine |= edit
    rack.up(machine, waitForHosts=False)
    rack.shows(machine, "status", "errorMessage", value="the agent never called back")
    lines, before = said(preview(moved(machine)), machine), len(rack.events(machine))
    assert [line for line in lines if not line.startswith("notice")] == [announced]
    rack.up(moved(machine), waitForHosts=False)
    rack.agent(machine, None)
    rack.reaches(machine, "available")
    assert rack.events(machine)[before:] == done


def test_deprovisioning_rebuilds_the_software_raid_that_somebody_else_asked_for(rack, preview):
    machine = host(adopt=True, **IMAGED)
    rack.enrol_by_hand(machine, raid=MIRROR, automatedCleaningMode="disabled", **IMAGED)
    rack.reaches(machine, "provisioned")
    rack.up(machine)
    before = len(rack.events(machine))
    machine |= {"image": OTHER_IMAGE, "reimage": IMAGE["url"]}
    rack.refuses("has software RAID.*`cleaning: true`", machine)
    machine |= {"cleaning": True}
    assert f"destructive: {REBUILT}" in said(preview(machine), machine)
    rack.up(machine)
    assert "erased for RAID" in rack.events(machine)[before:]


@pytest.mark.parametrize("mark", [marks.DETACHED, PAUSED])
def test_no_wipe_is_promised_for_a_host_that_somebody_holds(rack, mark):
    machine = host(cleaning=True, **IMAGED)
    rack.up(machine)
    rack.api.patch(rack.ref(machine), {"metadata": {"annotations": {mark: ""}}}, manager="kubectl")
    rack.refuses(f"remove {mark}", machine | {"image": None, "reimage": IMAGE["url"]})
    rack.up(machine | {"labels": {"rack": "r2"}})


def test_no_wipe_is_promised_for_the_removal_of_an_adopted_host(rack, preview):
    machine, others = host(adopt=True, cleaning=True, **IMAGED), [host(), host()]
    rack.enrol_by_hand(machine, automatedCleaningMode="metadata", **IMAGED)
    rack.reaches(machine, "provisioned")
    machine |= {"onRemove": "deprovision"}
    [line] = said(preview(machine, *others), machine)
    assert "`onRemove` has no effect" in line
    rack.up(machine | {"onRemove": "detach"}, *others)
    assert said(preview(machine, *others), machine) == [line]
    rack.up(machine, *others)
    before = rack.events(machine)
    assert said(preview(*others), machine) == []
    rack.up(*others)
    assert (phase(rack.live(machine)), rack.events(machine)) == ("provisioned", before)


def test_verifying_a_bmcs_certificate_reaches_ironic_and_leaves_the_machine_alone(rack, preview):
    machine = host(**IMAGED)
    rack.up(merge(machine, {"bmc": {"disableCertificateVerification": True}}))
    before = rack.events(machine)
    assert ["registered with Ironic anew" in each for each in said(preview(machine), machine)] == [True]
    rack.up(machine)
    assert rack.events(machine) == [*before, "BMC verified"]


def test_a_label_by_which_cluster_api_may_claim_a_free_host_is_destructive(rack, preview):
    template = Served(
        Kind("infrastructure.cluster.x-k8s.io/v1beta2", "Metal3MachineTemplate"), "metal3machinetemplates"
    )
    free, running = host(), host(state="running")
    rack.up(free, running)
    Simulator(rack.cluster).serve([template])
    selector = {"matchExpressions": [{"key": "role", "operator": "in", "values": ["worker"]}]}
    spec = {"hostSelector": selector, "customDeploy": {"method": "install"}}
    rack.api.apply(template.kind.new("workers", rack.namespace, spec={"template": {"spec": spec}}))

    def labelled(role):
        text = preview(*(each | {"labels": {"role": role}} for each in (free, running)))
        return said(text, free), said(text, running)

    assert labelled("spare") == ([], [])
    assert labelled("worker") == (
        ["destructive: may now be taken as a node, which overwrites its root disk"],
        [],
    )
