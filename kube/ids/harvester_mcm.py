"""Harvester's ids, by module."""

IDS = {
    "metalfleet.components.harvester_mcm.guests.adopted": {
        "harvester.adopted-guest/v1": "AdoptedGuestLifecycle",
    },
    "metalfleet.components.harvester_mcm.installer.registration": {
        "harvester.registration-url/v1": "registration_url",
    },
    "metalfleet.components.harvester_mcm.embedded": {
        "harvester.locked-feature/v1": "LockedLifecycle",
        "harvester.manager-support/v1": "SupportLifecycle",
    },
    "metalfleet.components.harvester_mcm.guests.identity": {
        "harvester.guest-logins/v1": "kubeconfigs",
        "harvester.guest-accounts/v1": "AccountLifecycle",
    },
    "metalfleet.components.harvester_mcm.guests.lifecycle": {
        "harvester.guest/v1": "GuestLifecycle",
    },
    "metalfleet.components.harvester_mcm.guests.readiness": {
        "harvester.guest-ready/v1": "is_ready",
        "harvester.guest-token/v1": "token",
    },
    "metalfleet.components.harvester_mcm.vm_images": {
        "harvester.image/v1": "ImageLifecycle",
    },
    "metalfleet.components.harvester_mcm.installer.lifecycle": {
        "harvester.installer-files/v1": "InstallerLifecycle",
    },
    "metalfleet.components.harvester_mcm.networks.ip_pools": {
        "harvester.ip-pool/v1": "IpPoolLifecycle",
    },
    "metalfleet.components.harvester_mcm.networks.lifecycle": {
        "harvester.network/v1": "NetworkLifecycle",
        "harvester.uplink/v1": "UplinkLifecycle",
    },
    "metalfleet.components.harvester_mcm.lifecycle": {
        "harvester.identity/v1": "identity",
        "harvester.settings/v2": "HarvesterMcmLifecycle",
    },
    "metalfleet.components.harvester_mcm.set_lifecycle": {
        "harvester.namespace/v1": "NamespaceLifecycle",
    },
    "metalfleet.components.harvester_mcm.shared": {
        "harvester.workload-flag/v1": "WorkloadFlagLifecycle",
        "harvester.rancher-fit/v1": "can_manage",
        "harvester.ui-extension/v1": "ExtensionLifecycle",
    },
    "metalfleet.components.harvester_mcm.workloads.lifecycle": {
        "harvester.workload/v1": "WorkloadLifecycle",
        "harvester.workload-chart/v1": "ChartLifecycle",
        "harvester.mark-volumes/v1": "KeepVolumesHook",
    },
}
