"""Metal3's ids, by module."""

IDS = {
    "metalfleet.components.bare_metal.hosts.lifecycle": {
        "metal3.host/v1": "HostLifecycle",
    },
    "metalfleet.components.bare_metal.ironic.images": {
        "metal3.ironic-pull/v1": "LendLoginHook",
    },
    "metalfleet.components.bare_metal.ironic.lifecycle": {
        "metal3.ironic/v1": "IronicLifecycle",
        "metal3.ironic-login/v1": "ironic_login",
    },
    "metalfleet.components.bare_metal.ironic.restarts": {
        "metal3.ironic-restart/v1": "RestartHook",
    },
    "metalfleet.components.bare_metal.lifecycle": {
        "metal3.installed/v1": "has_host_kind",
        "metal3.mode/v1": "BareMetalLifecycle",
    },
    "metalfleet.components.bare_metal.operators": {
        "metal3.operator/v1": "OperatorLifecycle",
    },
}
