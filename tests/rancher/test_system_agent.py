"""Rancher 2.15's system agent on imported clusters. The tests are one Rancher's life, in order."""

from contextlib import contextmanager
from unittest import mock

import pytest

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.components.rancher import kinds, system_agent
from metalfleet.components.rancher.content.args import ImportArgs
from metalfleet.kube.objects import annotation
from metalfleet.sandbox import bundle
from metalfleet.sandbox.processes import free_port
from support.direct import DirectStack
from support.rancher import SERVER, complaints, eventually, program, removal_of

HCI = {"cluster": "hci", "harvester": True}
ENABLED = "rancher.io/operations-enabled"


@pytest.fixture(scope="module")
def site(sandbox, cluster, start_cluster):
    bundle.write(sandbox.bundle, artifacts.RANCHER.at("2.14.4"))
    server = {**SERVER, "port": free_port(), "replicas": 1}
    hci, edge = start_cluster("harvester"), start_cluster("rke2")

    def build(*imports, version="2.15.0", features=None, content=None):
        others = {"hci": hci, "taken": hci, "edge": edge}
        return program(
            cluster,
            server={**server, "version": version, "features": features or {}},
            content={"imports": imports, **(content or {})},
            **others,
        )

    return build


@pytest.fixture(scope="module")
def stack(sandbox):
    return DirectStack(sandbox)


@contextmanager
def saying_nothing():
    """Imports are made as by a program that does not know of the agent."""
    with mock.patch.object(system_agent, "annotations", return_value={}):
        yield


def choice(cluster, name):
    return annotation(cluster.api.get(kinds.MANAGEMENT_CLUSTER.ref(kinds.cluster_id(name))), ENABLED)


def test_rancher_goes_to_2_15_only_once_its_harvesters_are_marked(stack, site, cluster, capsys):
    with saying_nothing():
        stack.up(site(HCI, "edge", version="2.14.4"))
    with pytest.raises(Failure, match=r"cluster hci: is a Harvester.* run `up` once with version 2\.14\.4"):
        stack.up(site(HCI, "edge"))
    assert kinds.setting(cluster.api, "server-version") == "v2.14.4"

    stack.up(site(HCI, "edge", version="2.14.4"))
    assert "notice: cluster hci: is marked in Rancher" in capsys.readouterr().err
    stack.up(site(HCI, "edge"))
    assert choice(cluster, "hci") == choice(cluster, "edge") == "false"
    assert cluster.events("system-agent/hci") == cluster.events("system-agent/edge") == []


def test_another_cluster_gets_the_agent_and_loses_it_only_when_told(stack, site, cluster, capsys):
    stack.up(site(HCI, {"cluster": "edge", "systemAgent": True}))
    assert "cluster edge: gets Rancher's system agent, which runs as root" in capsys.readouterr().err
    eventually(lambda: cluster.events("system-agent/edge") == ["installed"])

    stack.up(site(HCI, "edge"))
    assert "cluster edge: keeps Rancher's system agent" in capsys.readouterr().err
    assert choice(cluster, "edge") == "true"

    stack.up(site(HCI, {"cluster": "edge", "systemAgent": False}))
    assert "disruptive: cluster edge: Rancher uninstalls" in capsys.readouterr().err
    eventually(lambda: cluster.events("system-agent/edge") == ["installed", "uninstalled"])


def test_a_harvester_that_was_taken_over_is_not_left_without_an_agent(stack, site, cluster, capsys):
    """Rancher has begun and not finished, so only the Beacon tells."""
    taken = {**HCI, "cluster": "taken"}
    stack.up(site())
    cluster.set_fault(f"Beacon/{kinds.cluster_id('taken')}", "stall")
    with saying_nothing():
        stack.up(site(taken))
    eventually(lambda: cluster.events("system-agent/taken"))

    stack.up(site(taken))
    assert "cluster taken: Rancher has taken over the system agent" in capsys.readouterr().err
    assert choice(cluster, "taken") is None
    stack.refresh()
    assert stack.preview(site(taken)) == {}
    for switch in (
        {"features": {"imported-day-2-ops": False}},
        {"content": {"features": {"imported-day-2-ops": False}}},
        {"content": {"settings": {"imported-cluster-day2-ops-enabled": False}}},
    ):
        with pytest.raises(Failure, match="cluster taken: is a Harvester, whose nodes would lose"):
            stack.preview(site(taken, **switch))

    assert "its nodes keep Rancher's system agent" in removal_of(stack, "r-import-taken-cluster", cluster)
    assert cluster.events("system-agent/taken") == ["installed"]


@pytest.mark.parametrize("wanted", [True, False])
def test_a_harvester_has_no_choice(wanted):
    assert "systemAgent: would replace or remove" in complaints(ImportArgs, **HCI, systemAgent=wanted)
