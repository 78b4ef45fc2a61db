"""Open Cluster Management's ids, by module."""

IDS = {
    "metalfleet.components.ocm_fleet.chart_add_ons": {
        "ocm.add-on-chart/v1": "AddOnChartLifecycle",
    },
    "metalfleet.components.ocm_fleet.workloads.delivery": {
        "ocm.deliver/v1": "DeliveryHook",
        "ocm.undelivered/v1": "undelivered",
    },
    "metalfleet.components.ocm_fleet.workloads.lifecycle": {
        "ocm.workload/v1": "WorkLifecycle",
    },
    "metalfleet.components.ocm_fleet.workloads.selection": {
        "ocm.delivery/v1": "DeliveryLifecycle",
    },
    "metalfleet.components.ocm_fleet.spokes.readiness": {
        "ocm.absent-spokes/v1": "absent_spokes",
    },
    "metalfleet.components.ocm_fleet.controller": {
        "ocm.binder/v1": "BinderLifecycle",
        "ocm.controller-installed/v1": "is_installed",
        "ocm.chart-crds/v1": "ChartCrdLifecycle",
    },
    "metalfleet.components.ocm_fleet.hub.lifecycle": {
        "ocm.hub/v1": "HubLifecycle",
        "ocm.only-hub/v1": "OcmLifecycle",
    },
    "metalfleet.components.ocm_fleet.placements": {
        "ocm.selection/v1": "SelectionLifecycle",
        "ocm.cluster-labels/v1": "LabelLifecycle",
        "ocm.placement/v1": "PlacementLifecycle",
    },
    "metalfleet.components.ocm_fleet.spokes.lifecycle": {
        "ocm.spoke/v1": "SpokeLifecycle",
        "ocm.managed-clusters/v1": "managed_clusters",
    },
}
