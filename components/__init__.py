"""The components and their settings. Each is imported on first use, which keeps start-up short."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metalfleet.components.apps.args import AppsArgs as AppsArgs
    from metalfleet.components.apps.component import Apps as Apps
    from metalfleet.components.bare_metal.args import BareMetalOperatorArgs as BareMetalOperatorArgs
    from metalfleet.components.bare_metal.component import BareMetalOperator as BareMetalOperator
    from metalfleet.components.harvester_mcm.args import HarvesterMcmArgs as HarvesterMcmArgs
    from metalfleet.components.harvester_mcm.component import HarvesterMcm as HarvesterMcm
    from metalfleet.components.ocm_fleet.args import OcmFleetArgs as OcmFleetArgs
    from metalfleet.components.ocm_fleet.component import OcmFleet as OcmFleet
    from metalfleet.components.rancher.args import RancherArgs as RancherArgs
    from metalfleet.components.rancher.component import Rancher as Rancher
    from metalfleet.components.rancher_vcluster.args import RancherVclusterArgs as RancherVclusterArgs
    from metalfleet.components.rancher_vcluster.component import RancherVcluster as RancherVcluster
    from metalfleet.components.self_managed_rancher.args import (
        SelfManagedRancherArgs as SelfManagedRancherArgs,
    )
    from metalfleet.components.self_managed_rancher.component import SelfManagedRancher as SelfManagedRancher
    from metalfleet.components.workload_cluster.args import WorkloadClusterArgs as WorkloadClusterArgs
    from metalfleet.components.workload_cluster.component import WorkloadCluster as WorkloadCluster

_PACKAGES = {
    "Apps": "apps",
    "BareMetalOperator": "bare_metal",
    "HarvesterMcm": "harvester_mcm",
    "OcmFleet": "ocm_fleet",
    "Rancher": "rancher",
    "RancherVcluster": "rancher_vcluster",
    "SelfManagedRancher": "self_managed_rancher",
    "WorkloadCluster": "workload_cluster",
}


def __getattr__(name: str) -> Any:
    if (package := _PACKAGES.get(name.removesuffix("Args"))) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "args" if name.endswith("Args") else "component"
    return getattr(importlib.import_module(f"{__name__}.{package}.{module}"), name)
