"""A pool's extra disks and its rolling update."""

import json

import pytest

from metalfleet.base.consequence import Level
from metalfleet.review.offline import compared, declare
from metalfleet.stacks.declarations import objects_of
from support.reviews import assert_found
from support.settings import environment, mistakes

VM = {"image": "default/ubuntu", "network": "default/vlan", "sshUser": "ubuntu"}


def config(control=(), **workers):
    pools = [
        {**VM, "name": "control", "roles": ["etcd", "controlPlane"], "quantity": 3, **dict(control)},
        {**VM, "name": "work", "roles": ["worker"], "quantity": 10, **workers},
    ]
    return {
        "clusters": {name: {"kubeconfig": name} for name in ("mgmt", "harvester")},
        "harvesterMcm": {
            "cluster": "harvester",
            "manager": "mgmt",
            "guests": [{"name": "shop", "kubernetesVersion": "v1.35.7+rke2r1", "pools": pools}],
        },
    }


def review(before, after):
    return compared(declare(environment(before)), declare(environment(after)), "test")


def test_they_reach_the_machine_config_and_the_pool():
    given = config(
        extraDisks=[{"sizeGib": 100, "storageClass": "ssd"}], rollingUpdate={"maxUnavailable": "20%"}
    )
    objects = [obj for each in declare(environment(given)).resources.values() for obj in objects_of(each)]
    [_, workers] = [obj for obj in objects if obj["kind"] == "HarvesterConfig"]
    assert json.loads(workers["diskInfo"])["disks"][1:] == [{"storageClassName": "ssd", "size": 100}]
    [pools] = [
        obj["spec"]["rkeConfig"]["machinePools"] for obj in objects if "rkeConfig" in obj.get("spec", {})
    ]
    assert [pool.get("rollingUpdate") for pool in pools] == [None, {"maxSurge": 1, "maxUnavailable": "20%"}]


def test_a_new_disk_rebuilds_the_pool_at_its_own_pace_and_a_new_pace_rebuilds_nothing():
    pace = {"rollingUpdate": {"maxSurge": "15%", "maxUnavailable": "15%"}}
    assert review(config(), config(**pace)).worst is Level.NOTICE
    rebuilt = review(config(**pace), config(**pace, extraDisks=[{"sizeGib": 100}]))
    assert_found(rebuilt, Level.DESTRUCTIVE, "pool work: its machines are replaced up to 3 at a time")


@pytest.mark.parametrize(
    ("control", "said"),
    [
        ({"rollingUpdate": {"maxSurge": 0}}, "no VM could ever be replaced"),
        ({"rollingUpdate": {"maxUnavailable": 2}}, "could take 2 of 3 etcd machines away"),
        ({"rollingUpdate": {"maxUnavailable": "70%"}}, "could take 2 of 3 etcd machines away"),
        (
            {"quantity": 1, "rollingUpdate": {"maxSurge": 0, "maxUnavailable": "10%"}},
            "could take 1 of 1 etcd",
        ),
    ],
)
def test_a_pace_that_cannot_work_or_loses_etcd_is_a_mistake(control, said):
    [found] = mistakes(config(control))
    assert said in found


def test_three_etcd_machines_can_roll_with_no_spare():
    assert mistakes(config({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}})) == []
