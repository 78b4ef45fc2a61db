"""A plan that `check` accepts holds, whichever of the matching hosts the provider picks."""

from collections import Counter
from math import ceil

from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.components.cluster_api.host_plan import HostPlan
from metalfleet.components.common.host_pool import PooledHost
from metalfleet.components.common.metal3 import FAILURE_DOMAIN
from metalfleet.components.workload_cluster.args import WorkloadClusterArgs
from support.workload_cluster import on_metal

SELECTORS = st.sampled_from([{"any": "x"}, {"size": "big"}, {"size": "small"}, {"size": "big", "rack": "a"}])
HOSTS = st.lists(
    st.tuples(st.sampled_from(["big", "small"]), st.sampled_from("abcd")), min_size=4, max_size=24
)
POOLS = st.lists(st.tuples(SELECTORS, st.integers(0, 2), st.integers(0, 1)), max_size=2)


def inventory(hosts):
    return {
        f"n{n}": PooledHost({"any": "x", "size": size, "rack": rack, FAILURE_DOMAIN: rack})
        for n, (size, rack) in enumerate(hosts)
    }


def cluster(number, selector, pools=(), **control_plane):
    given = on_metal(f"c{number}", number, controlPlane=control_plane)
    given["infrastructure"] |= {"sharedHosts": True}
    given["infrastructure"]["machine"] |= {"hostSelector": {"any": "x"}}
    given["controlPlane"] |= {"machine": {"hostSelector": selector}}
    workers = [
        {"name": f"p{n}", "replicas": replicas, "maxSurge": surge, "machine": {"hostSelector": each}}
        for n, (each, replicas, surge) in enumerate(pools)
    ]
    return WorkloadClusterArgs(clusterName=given.pop("name"), workers=workers, **given)


def is_accepted(hosts, clusters):
    plan = HostPlan(hosts)
    for each in clusters:
        plan.add(each)
    return not [problem for each in clusters for problem in plan.problems(each)]


def test_every_machine_and_one_successor_for_each_cluster_find_a_host():
    accepted = Counter()

    @settings(derandomize=True, max_examples=150, deadline=None)
    @given(
        HOSTS,
        st.lists(st.tuples(SELECTORS, POOLS), min_size=1, max_size=3),
        st.randoms(use_true_random=False),
    )
    def holds(listed, shapes, random):
        hosts, clusters = inventory(listed), [cluster(n, *each) for n, each in enumerate(shapes)]
        accepted[verdict := is_accepted(hosts, clusters)] += 1
        wanted = []
        for each in clusters if verdict else ():
            groups = [group for group in each.groups.values() if group.replicas]
            rolling = random.choice(groups)
            for group in groups:
                wanted += [each.machine_of(group).selector] * (
                    group.replicas + group.max_surge * (group is rolling)
                )
        random.shuffle(wanted)
        for selector in wanted:
            matching = [name for name, host in hosts.items() if selector.items() <= host.labels.items()]
            assert matching
            del hosts[random.choice(matching)]

    holds()
    assert min(accepted[True], accepted[False]) > 15


def test_a_spread_control_plane_never_falls_back_to_another_rack():
    accepted = Counter()

    @settings(derandomize=True, max_examples=150, deadline=None)
    @given(HOSTS, st.sampled_from([1, 3, 5]), st.integers(0, 1), st.randoms(use_true_random=False))
    def holds(listed, replicas, surge, random):
        surge |= replicas == 1
        args = cluster(1, {"any": "x"}, replicas=replicas, maxSurge=surge, spreadBy="rack")
        accepted[verdict := is_accepted(inventory(listed), [args])] += 1
        if not verdict:
            return
        room, old, new = Counter(rack for _, rack in listed), Counter(), Counter()
        for _ in range(3):  # Its creation, and two rollouts.
            old, new = new, Counter()
            while old.total() or new.total() < replicas:
                racks = random.sample(sorted(room), len(room))
                if new.total() < replicas and (old + new).total() < replicas + surge * bool(old.total()):
                    new[rack := min(racks, key=lambda each: (new[each], old[each]))] += 1
                    assert old[rack] + new[rack] <= room[rack]
                else:
                    old[max(filter(old.get, racks), key=lambda each: old[each] + new[each])] -= 1
            assert max(new.values()) == ceil(replicas / len(room))

    holds()
    assert min(accepted[True], accepted[False]) > 15
