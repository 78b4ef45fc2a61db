"""Cluster API's ids, by module."""

IDS = {
    "metalfleet.components.self_managed_rancher.lifecycle": {
        "capi.hosts/v1": "IdentityLifecycle",
        "capi.removal/v1": "TeardownLifecycle",
        "capi.upgrades/v1": "UpgradeLifecycle",
    },
    "metalfleet.components.self_managed_rancher.machines": {
        "capi.machines/v1": "MachineLifecycle",
        "capi.machines-settled/v1": "has_settled",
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
    "metalfleet.components.self_managed_rancher.providers": {
        "capi.provider/v1": "ProviderLifecycle",
        "capi.turtles-provider/v1": "TurtlesLifecycle",
        "capi.turtles-running/v1": "turtles_is_running",
    },
}
