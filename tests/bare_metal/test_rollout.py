"""A change that takes hosts out of service reaches a few at a time."""

import threading
from contextlib import contextmanager
from unittest import mock

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.host_list import HostList
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.apply.writer import Writer
from metalfleet.kube.objects import NODE, Kind, label
from metalfleet.review.revisions import compare
from support.bare_metal import IMAGE, IMAGED, OTHER_IMAGE, fleet, host
from support.nodes import PlayedNodes
from support.rancher import eventually
from support.reviews import Repository
from support.rollouts import Outages, reimaged
from support.settings import mistakes, on

BUDGET = Kind("policy/v1", "PodDisruptionBudget")


@pytest.fixture
def hosts(unique):
    """Makes so many hosts with an image, whose names sort as they are listed."""
    return lambda count, **fields: [
        host(f"{unique}-{n:02}", labels={"rack": f"r{n % 2}"}, **IMAGED, **fields) for n in range(count)
    ]


def names(hosts):
    return [each["name"] for each in hosts]


def imagings(rack, hosts):
    return [rack.events(each).count("imaged") - 1 for each in hosts]


def test_one_host_goes_first_and_then_a_tenth_and_the_preview_lists_them(rack, hosts, capfd):
    listed = hosts(20)
    rack.up(*listed)
    outages = Outages(rack.api, rack.namespace)
    rack.stack.preview(rack.config(reimaged(listed[:5]) + listed[5:], {}))
    said, order = capfd.readouterr().err, names(listed)
    for number, wave in enumerate([order[:1], order[1:3], order[3:5]], 1):
        assert f"notice: {', '.join(wave)}: goes in wave {number} of 3\n" in said
    rack.up(*reimaged(listed[:5]), *listed[5:])
    assert (outages.most, outages.order[0], imagings(rack, listed)) == (2, order[0], [1] * 5 + [0] * 15)


def test_a_failure_stops_the_rest_and_later_runs_go_on_or_back(rack, hosts):
    listed, settings = hosts(6), {"rollout": {"maxUnavailable": 2}}
    rack.up(*listed)
    outages, order = Outages(rack.api, rack.namespace), names(listed)
    rack.agent(listed[2], "no disk")
    relabelled = [*reimaged(listed[:5]), listed[5] | {"labels": {"rack": "r9"}}]
    with pytest.raises(Failure) as stopped:
        rack.up(*relabelled, added := host(), **settings)
    for line in (
        f"{order[2]}: provisioning error: no disk",
        f"done (3): {order[0]}, {order[1]}, {order[3]}\n",
        f"failed (1): {order[2]}\n",
        f"untouched (1): {order[4]}\n",
    ):
        assert line in str(stopped.value)
    assert label(rack.live(listed[5]), "rack") == "r9", "a harmless edit is not held back"
    rack.reaches(added, "available")

    with pytest.raises(Failure, match=rf"untouched \(1\): {order[4]}"):
        rack.up(*relabelled, added, timeoutSeconds=3, **settings)
    assert imagings(rack, listed) == [1, 1, 0, 1, 0, 0]

    rack.agent(listed[2], None)
    rack.up(*reimaged(listed, IMAGE, OTHER_IMAGE), added, **settings)
    # The operator tries the mended host again by itself, and may finish before the run takes the image back.
    assert imagings(rack, listed) in ([2, 2, 1, 2, 0, 0], [2, 2, 2, 2, 0, 0])
    assert outages.most == 2 + 1, "the added host has no image, and so always counts here"
    assert rack.stack.preview(rack.config([*reimaged(listed, IMAGE, OTHER_IMAGE), added], settings)) == {}


def test_after_a_kill_the_wave_under_way_is_finished_first(rack, hosts):
    listed, settings = hosts(6), {"rollout": {"maxUnavailable": 2, "by": "rack"}}
    rack.up(*listed)
    outages, write = Outages(rack.api, rack.namespace), Writer.write

    def killed(writer, changes):
        write(writer, changes[:1])
        raise KeyboardInterrupt

    rack.agent(listed[0], "stall")
    with mock.patch.object(Writer, "write", killed), pytest.raises(KeyboardInterrupt):
        rack.up(*reimaged(listed), **settings)
    with pytest.raises(Failure, match=f"{listed[0]['name']}: still deprovisioning after 2 s"):
        rack.up(*reimaged(listed), timeoutSeconds=2, **settings)
    rack.agent(listed[0], None)
    rack.up(*reimaged(listed), **settings)
    assert (outages.most, outages.most_racks, imagings(rack, listed)) == (2, 1, [1] * 6)


def test_a_host_that_is_down_takes_room_until_it_is_named(rack, hosts):
    *listed, dead = hosts(3)
    rack.up(*listed, dead)
    rack.cluster.set_fault(f"BareMetalHost/{dead['name']}", "no route to host")
    rack.switch(dead, on=True)
    eventually(lambda: "PowerFailure" in str(rack.live(dead)))
    rack.refuses(rf"are already: {dead['name']} \(power failure\).*rollout.down", *reimaged(listed), dead)
    rack.up(*reimaged([*listed, dead]), rollout={"down": [dead["name"]]})
    assert imagings(rack, [*listed, dead]) == [1, 1, 0]


def test_more_failures_can_be_allowed_and_still_fail_the_run(rack, hosts):
    listed = hosts(4)
    rack.up(*listed)
    rack.agent(listed[0], "no disk")
    outages = Outages(rack.api, rack.namespace)
    with pytest.raises(Failure, match=r"(?s)1 failed\n.*done \(3\).*untouched \(0\)"):
        rack.up(*reimaged(listed), rollout={"maxUnavailable": 2, "stopAfterFailures": 2})
    assert outages.most == 2


@pytest.mark.parametrize(
    "edit",
    [{"inspection": 1}, {"cleaning": True, "raid": {"softwareRAIDVolumes": [{"level": "1"}]}}, IMAGED],
    ids=str,
)
def test_idle_hosts_take_turns_too(rack, unique, edit):
    first, second = (host(f"{unique}-{n}") for n in range(2))
    rack.up(first, second)
    rack.agent(first, "no disk")
    with pytest.raises(Failure, match=rf"untouched \(1\): {second['name']}"):
        rack.up(first | edit, second | edit)
    assert rack.events(second) == ["inspected"]


def renamed(hosts):
    return [each | {"name": f"{each['name']}-new", "renamedFrom": each["name"]} for each in hosts]


def test_renaming_every_host_is_no_mass_removal_and_can_go_on_without_one_that_fails(rack, unique):
    listed = [host(f"{unique}-{n}") for n in range(5)]
    rack.up(*listed)
    listed = renamed(listed)
    rack.agent(listed[0], "no disk")
    with pytest.raises(Failure, match=r"failed \(1\).*\nuntouched \(4\)"):
        rack.up(*listed)
    rack.up(*listed, rollout={"down": [listed[0]["name"]]})
    assert [each["metadata"]["name"] for each in rack.api.list(HOST, rack.namespace)] == names(listed)


def test_a_review_of_revisions_lists_the_waves(tmp_path):
    listed, repository = [host(name, **IMAGED) for name in "abc"], Repository(tmp_path)
    repository.commit({"bareMetal": fleet(*listed)})
    repository.write({"bareMetal": fleet(*reimaged(listed), rollout={"maxUnavailable": 2})})
    found = [each[1:] for each in compare(repository.file, "HEAD").consequences if "wave" in each.effect]
    assert found == [("goes in wave 1 of 2", "a"), ("goes in wave 1 of 2", "b"), ("goes in wave 2 of 2", "c")]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (fleet(host("a"), rollout={"down": ["b"]}), "rollout.down[0]: there is no b"),
        (
            fleet(host(labels={"rack": "1"}), rollout={"by": "labels.rack"}),
            "nothing has the label labels.rack",
        ),
        (fleet(rollout={"maxUnavailable": 0}), "rollout.maxUnavailable"),
        (fleet(rollout={"maxUnavailable": "150%"}), "a percentage such as 20%"),
        (fleet(host("a", nodeOf="mgmtt")), "a: nodeOf: there is no cluster mgmtt; did you mean mgmt?"),
        (fleet(host(kubernetesNode="a")), "has no effect without `nodeOf`"),
    ],
)
def test_check_names_the_mistake(settings, said):
    assert said in "\n".join(mistakes({"bareMetal": settings}))


def from_sheet(folder, headers, cells, **defaults):
    (file := folder / "hosts.csv").write_text(
        f"name,bmc,mac,{headers}\nn1,ipmi://bmc,52:54:00:00:00:01,{cells}\n"
    )
    defaults |= {"state": "new", "bmc": {"username": "admin", "password": "secret"}}
    return HostList.model_validate({"hosts": str(file), "hostDefaults": defaults})


@pytest.mark.parametrize("header", ["Kubernetes", "Kubernetes Node", "Kubernetes Role", "Node No", "Node OS"])
def test_a_column_that_only_sounds_like_a_setting_for_nodes_is_left_out(tmp_path, header):
    assert f"Columns left out: {header}" in from_sheet(tmp_path, header, "yes").notes


@pytest.mark.parametrize("headers", ["Node of,Kubernetes Node", "Cluster,kubernetesNode"])
def test_the_name_of_a_node_is_read_beside_its_cluster_or_as_the_manual_spells_it(tmp_path, headers):
    [read] = from_sheet(tmp_path, headers, "apps,n1.lan", nodeOf="apps").hosts
    assert (read.node_of, read.kubernetes_node) == ("apps", "n1.lan")


class Nodes(PlayedNodes):
    @contextmanager
    def booting(self, rack, hosts):
        """Each comes back once its host has a new image. Yields whether each was drained by then."""
        over, drained, before = threading.Event(), {}, imagings(rack, hosts)

        def follow():
            while not over.wait(0.05):
                for name, was, now in zip(names(hosts), before, imagings(rack, hosts), strict=True):
                    if now > was and name not in drained:
                        drained[name] = self.is_cordoned(name) and not self.has_pod(name)
                        self.boot(name)

        (thread := threading.Thread(target=follow)).start()
        try:
            yield drained
        finally:
            over.set()
            thread.join()


@pytest.fixture
def nodes(sandbox, rack, apps, hosts):
    """Three hosts that are up, and their Nodes."""
    rack.base, listed = on(sandbox, mgmt=rack.cluster, apps=apps), hosts(3, nodeOf="apps")
    rack.up(*listed)
    return listed, Nodes(apps, rack.namespace, listed)


def test_a_node_is_drained_first_and_is_done_only_when_it_has_booted(rack, nodes, capfd):
    listed, cluster = nodes
    first, second, third = names(listed)
    cluster.api.patch(NODE.ref(third), {"spec": {"unschedulable": True}})
    for _ in range(2):
        with pytest.raises(Failure, match=rf"(?s){first}: still booting.*untouched \(2\)"):
            rack.up(*reimaged(listed), timeoutSeconds=3)
    assert "is drained from cluster apps first" in capfd.readouterr().err
    assert [*map(cluster.is_cordoned, (first, second))] == [True, False]
    cluster.boot(first)
    with cluster.booting(rack, listed) as drained:
        rack.up(*reimaged(listed))
    assert (drained, imagings(rack, listed)) == ({second: True, third: True}, [1] * 3)
    assert [*map(cluster.is_cordoned, names(listed))] == [False, False, True]


def test_a_disruption_budget_stops_the_rollout_by_name_and_leaves_the_node_in_service(rack, nodes):
    listed, cluster = nodes
    first = listed[0]["name"]
    budget = BUDGET.new(
        "keep", rack.namespace, spec={"minAvailable": 1, "selector": {"matchLabels": {"app": first}}}
    )
    cluster.api.apply(budget)
    with pytest.raises(
        Failure, match=rf"(?s){first} is held by PodDisruptionBudget \S+/keep.*untouched \(3\)"
    ):
        rack.up(*reimaged(listed), rollout={"drainTimeoutSeconds": 1})
    assert (cluster.is_cordoned(first), cluster.has_pod(first), imagings(rack, listed)) == (
        False,
        True,
        [0] * 3,
    )
    rack.up(*listed)
    assert imagings(rack, listed) == [0] * 3


def test_a_host_that_is_renamed_is_drained_as_the_node_that_it_was(rack, nodes):
    listed, cluster = nodes
    first = listed[0]["name"]
    with pytest.raises(Failure, match=f"{first}-new: still"):
        rack.up(*renamed(reimaged(listed[:1])), *listed[1:], timeoutSeconds=3)
    assert (cluster.is_cordoned(first), cluster.has_pod(first)) == (True, False)


def test_a_node_that_goes_down_meanwhile_takes_room_though_it_had_a_harmless_edit(rack, nodes):
    (*listed, other), cluster = nodes
    write = Writer.write

    def losing_a_node(writer, changes):
        cluster.boot(other["name"], ready="Unknown")
        write(writer, changes)

    with (
        mock.patch.object(Writer, "write", losing_a_node),
        cluster.booting(rack, listed),
        pytest.raises(Failure, match=rf"are already: {other['name']} \(not ready\)"),
    ):
        rack.up(*reimaged(listed), other | {"description": "spare"}, timeoutSeconds=5)
    assert imagings(rack, listed) == [1, 0]


def test_a_node_that_is_not_ready_counts_as_down_and_one_that_is_missing_is_refused(rack, nodes):
    listed, cluster = nodes
    cluster.boot(listed[2]["name"], ready="Unknown")
    rack.refuses(rf"{listed[2]['name']} \(not ready\)", *reimaged(listed[:2]), listed[2])
    misnamed = [each | {"kubernetesNode": f"{each['name']}.example.com"} for each in reimaged(listed)]
    rack.refuses("cannot be drained, as cluster apps has no Node", *misnamed)
