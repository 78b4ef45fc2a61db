"""The ids of charts and manifests on any cluster, by module."""

IDS = {
    "metalfleet.kube.resources.helm_release": {
        "kube.helm/v1": "HelmLifecycle",
    },
    "metalfleet.components.apps.charts": {
        "apps.chart/v1": "AppChartLifecycle",
    },
    "metalfleet.components.apps.lifecycle": {
        "apps.manifest/v1": "AppLifecycle",
        "apps.patch/v1": "PatchLifecycle",
    },
    "metalfleet.components.apps.rolling": {
        "apps.rollout/v1": "PlanLifecycle",
    },
}
