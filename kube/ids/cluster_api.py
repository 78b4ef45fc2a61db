"""Cluster API's ids, by module."""

IDS = {
    "metalfleet.components.self_managed_rancher.lifecycle": {
        "capi.hosts/v1": "IdentityLifecycle",
        "capi.removal/v1": "TeardownLifecycle",
        "capi.upgrades/v1": "UpgradeLifecycle",
    },
    "metalfleet.components.cluster_api.machines": {
        "capi.machines/v1": "MachineLifecycle",
    },
    "metalfleet.components.cluster_api.settling": {
        "capi.machines-settled/v1": "has_settled",
    },
    "metalfleet.components.cluster_api.login": {
        "capi.login/v1": "LoginHook",
        "capi.token/v1": "RevocationHook",
    },
    "metalfleet.components.workload_cluster.lifecycle": {
        "capi.workload/v1": "WorkloadLifecycle",
    },
    "metalfleet.components.workload_cluster.guard": {
        "capi.workload-settings/v1": "WorkloadGuardLifecycle",
    },
    "metalfleet.components.workload_cluster.providers": {
        "capi.shared-provider/v1": "SharedProviderLifecycle",
    },
    "metalfleet.components.self_managed_rancher.pivot.actions": {
        "capi.begin/v1": "begin",
        "capi.bootstrap/v1": "bootstrap",
        "capi.delete-machines/v1": "delete_machines",
        "capi.drop-bootstrap-cluster/v1": "drop",
        "capi.move-back/v1": "move_back",
        "capi.pivot/v1": "pivot",
        "capi.restart-first-ironic/v1": "restart_first_ironic",
        "capi.stop-first-ironic/v1": "stop_first_ironic",
        "capi.teardown/v1": "teardown",
    },
    "metalfleet.components.self_managed_rancher.protection": {
        "capi.protection/v1": "ProtectionLifecycle",
        "capi.protection-enforced/v1": "is_enforced",
    },
    "metalfleet.components.cluster_api.providers": {
        "capi.provider/v1": "ProviderLifecycle",
        "capi.turtles-provider/v1": "TurtlesLifecycle",
        "capi.turtles-running/v1": "turtles_is_running",
    },
}
