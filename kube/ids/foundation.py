"""The ids of the resources, of stacks and of what components share, by module."""

IDS = {
    "metalfleet.kube.apply.lifecycle": {
        "kube.objects/v1": "SetLifecycle",
    },
    "metalfleet.kube.resources.object_set": {
        "kube.objects-ready/v1": "set_is_ready",
    },
    "metalfleet.kube.apply.registry": {
        "kube.registry-login/v1": "PullSecretLifecycle",
    },
    "metalfleet.kube.resources.guard": {
        "kube.guard/v1": "GuardLifecycle",
    },
    "metalfleet.kube.resources.release_lifecycle": {
        "kube.release/v1": "ReleaseLifecycle",
    },
    "metalfleet.kube.resources.step": {
        "kube.nothing/v1": "nothing",
    },
    "metalfleet.stacks.air_gap_guard": {
        "stack.air-gap/v1": "AirGapLifecycle",
    },
    "metalfleet.stacks.includes.guard": {
        "stack.includes/v1": "IncludesLifecycle",
    },
    "metalfleet.stacks.lost_file": {
        "stack.file/v1": "StackFileLifecycle",
    },
    "metalfleet.stacks.names": {
        "stack.names/v2": "NamesLifecycle",
    },
    "metalfleet.components.common.lifecycle": {
        "component.settings/v1": "ComponentLifecycle",
    },
    "metalfleet.components.common.cert_manager": {
        "cert-manager.installed/v1": "is_installed",
        "cert-manager.only-one/v1": "CertManagerLifecycle",
    },
}
