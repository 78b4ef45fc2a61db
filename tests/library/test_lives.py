"""Builds the components that make clusters with an Output for every setting that takes one."""

from dataclasses import replace

import pulumi
import pytest

from metalfleet.base.computed import keys_in
from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.components.cluster_api import kinds
from metalfleet.stacks.builder import StackBuilder
from support import harvester_mcm, self_managed_rancher, workload_cluster
from support.library import with_outputs
from support.rancher import eventually, run_rancher
from support.settings import environment, on

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def build(direct, config):
    """Plain values must then find nothing to change."""

    def program(make):
        settings, taken = environment(config), []
        StackBuilder(replace(settings, components=with_outputs(settings.components, make, taken))).build()
        assert taken

    previewed = direct.preview(lambda: program(lambda _: pulumi.Output.from_input(pulumi.UNKNOWN)))
    assert direct.up(lambda: program(pulumi.Output.from_input)).keys() == previewed.keys()
    assert not keys_in(repr(direct.saved()))
    assert direct.preview(lambda: StackBuilder(environment(config)).build()) == {}


def test_harvester_with_a_guest(direct, sandbox, start_cluster):
    harvester, manager = start_cluster("harvester"), start_cluster()
    run_rancher(manager)
    settings = harvester_mcm.settings(harvester_mcm.guest(), installer=harvester_mcm.INSTALLER)
    build(direct, on(sandbox, harvester=harvester, mgmt=manager) | {"harvesterMcm": settings})


def test_a_workload_cluster(direct, sandbox, start_cluster):
    run_rancher(manager := start_cluster("capi"))
    eventually(lambda: manager.api.serves(kinds.CAPI_PROVIDER))
    infrastructure = {"provider": "vsphere", **self_managed_rancher.INFRASTRUCTURE["vsphere"]}
    shop = workload_cluster.on_metal("shop") | {"infrastructure": infrastructure}
    build(direct, on(sandbox, mgmt=manager) | {"workloadCluster": shop})


def test_a_self_managed_rancher(direct, sandbox):
    tools.install([CLUSTERCTL])
    config = self_managed_rancher.config("vsphere", controlPlane={"replicas": 1})
    build(direct, config | {"bundle": str(sandbox.bundle)})
