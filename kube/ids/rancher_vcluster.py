"""The virtual cluster's ids, by module."""

IDS = {
    "metalfleet.components.rancher_vcluster.access": {
        "vcluster.credentials/v1": "credentials",
        "vcluster.ready/v1": "NoteRunHook",
    },
    "metalfleet.components.rancher_vcluster.addon": {
        "vcluster.addon/v1": "AddonLifecycle",
        "vcluster.addon-deployed/v1": "DeployHook",
        "vcluster.hand-over/v1": "HandOverHook",
    },
    "metalfleet.components.rancher_vcluster.lifecycle": {
        "vcluster.settings/v1": "VclusterLifecycle",
        "vcluster.removal/v1": "RemovalLifecycle",
    },
    "metalfleet.components.rancher_vcluster.host": {
        "vcluster.withdrawal/v2": "WithdrawalHook",
        "vcluster.vip/v1": "read_vip",
    },
    "metalfleet.components.rancher_vcluster.keys": {
        "vcluster.keep-keys/v1": "KeepKeysHook",
    },
    "metalfleet.components.rancher_vcluster.volume": {
        "vcluster.volume/v1": "VolumeLifecycle",
    },
}
