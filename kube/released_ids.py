"""The import paths that format version 1 of state and ledgers holds in place of ids."""

_BY_MODULE = {
    "metalfleet.kube.rules": {
        "Rules": "kube.objects/v1",
    },
    "metalfleet.kube.object_set": {
        "set_is_ready": "kube.objects-ready/v1",
    },
    "metalfleet.kube.registry": {
        "LoginRules": "kube.registry-login/v1",
    },
    "metalfleet.kube.step": {
        "nothing": "kube.nothing/v1",
    },
    "metalfleet.stacks.names": {
        "renames": "stack.names/v1",
    },
    "metalfleet.components.common.cert_manager": {
        "is_installed": "cert-manager.installed/v1",
        "is_the_only_one": "cert-manager.only-one/v1",
    },
    "metalfleet.components.bare_metal.host_rules": {
        "HostRules": "metal3.host/v1",
    },
    "metalfleet.components.bare_metal.ironic_rules": {
        "IronicRules": "metal3.ironic/v1",
        "ironic_login": "metal3.ironic-login/v1",
    },
    "metalfleet.components.bare_metal.modes": {
        "has_host_kind": "metal3.installed/v1",
        "mode_change": "metal3.mode/v1",
    },
    "metalfleet.components.bare_metal.operators": {
        "OperatorRules": "metal3.operator/v1",
    },
    "metalfleet.components.common.rancher.access": {
        "BindingRules": "rancher.binding/v1",
        "RoleRules": "rancher.role/v1",
    },
    "metalfleet.components.common.rancher.git_repos": {
        "GitRepoRules": "rancher.git-repo/v1",
    },
    "metalfleet.components.common.rancher.handle": {
        "is_ready": "rancher.ready/v1",
        "read_identity": "rancher.identity/v1",
    },
    "metalfleet.components.common.rancher.imports": {
        "ImportRules": "rancher.import/v1",
        "is_importable": "rancher.importable/v1",
    },
    "metalfleet.components.common.rancher.login": {
        "LoginRules": "rancher.login/v1",
        "LoginSecretRules": "rancher.login-secret/v1",
    },
    "metalfleet.components.common.rancher.projects": {
        "MembershipRules": "rancher.project-membership/v1",
        "NamespaceRules": "rancher.project-namespace/v1",
        "ProjectRules": "rancher.project/v1",
        "spares_namespaces": "rancher.project-removal/v1",
    },
    "metalfleet.components.common.rancher.registration": {
        "deregister": "rancher.may-register/v1",
        "has_agent": "rancher.register/v1",
        "may_register": "rancher.may-register/v1",
        "register": "rancher.register/v1",
        "remove_agent": "vcluster.withdrawal/v1",
    },
    "metalfleet.components.common.rancher.server_rules": {
        "ServerSecretRules": "rancher.server-secret/v1",
        "server_changes": "rancher.server/v1",
    },
    "metalfleet.components.common.rancher.settings": {
        "FeatureRules": "rancher.feature/v1",
        "SettingRules": "rancher.setting/v1",
    },
    "metalfleet.components.common.rancher.users": {
        "UserRules": "rancher.user/v1",
    },
    "metalfleet.components.harvester_mcm.adopted_guests": {
        "AdoptedGuestRules": "harvester.adopted-guest/v1",
    },
    "metalfleet.components.harvester_mcm.before_installation": {
        "registration_url": "harvester.registration-url/v1",
    },
    "metalfleet.components.harvester_mcm.embedded": {
        "LockedRules": "harvester.locked-feature/v1",
        "SupportRules": "harvester.manager-support/v1",
    },
    "metalfleet.components.harvester_mcm.guest_identity": {
        "kubeconfigs": "harvester.guest-logins/v1",
    },
    "metalfleet.components.harvester_mcm.guest_rules": {
        "GuestRules": "harvester.guest/v1",
        "is_ready": "harvester.guest-ready/v1",
        "stays_while_protected": "kube.guard/v1",
        "token": "harvester.guest-token/v1",
    },
    "metalfleet.components.harvester_mcm.images": {
        "ImageRules": "harvester.image/v1",
    },
    "metalfleet.components.harvester_mcm.ip_pools": {
        "IpPoolRules": "harvester.ip-pool/v1",
    },
    "metalfleet.components.harvester_mcm.networks": {
        "NetworkRules": "harvester.network/v1",
        "UplinkRules": "harvester.uplink/v1",
    },
    "metalfleet.components.harvester_mcm.preflight": {
        "identity": "harvester.identity/v1",
        "may_change": "harvester.settings/v1",
        "may_remove": "kube.guard/v1",
    },
    "metalfleet.components.harvester_mcm.rules": {
        "HarvesterRules": "harvester.guest-accounts/v1",
        "NamespaceRules": "harvester.namespace/v1",
    },
    "metalfleet.components.harvester_mcm.shared": {
        "WorkloadFlagRules": "harvester.workload-flag/v1",
        "can_manage": "harvester.rancher-fit/v1",
        "extension_loads": "harvester.ui-extension/v1",
    },
    "metalfleet.components.harvester_mcm.workloads": {
        "WorkloadRules": "harvester.workload/v1",
        "inspect_chart": "harvester.workload-chart/v1",
        "mark_volumes": "harvester.mark-volumes/v1",
        "spare_volumes": "harvester.mark-volumes/v1",
    },
    "metalfleet.components.ocm_fleet.controller": {
        "ChartCrdRules": "ocm.chart-crds/v1",
    },
    "metalfleet.components.ocm_fleet.hub_rules": {
        "HubRules": "ocm.hub/v1",
        "is_the_only_hub": "ocm.only-hub/v1",
    },
    "metalfleet.components.ocm_fleet.placements": {
        "LabelRules": "ocm.cluster-labels/v1",
        "PlacementRules": "ocm.placement/v1",
    },
    "metalfleet.components.ocm_fleet.removal": {
        "fleet_removal": "kube.guard/v1",
    },
    "metalfleet.components.ocm_fleet.spoke_rules": {
        "SpokeRules": "ocm.spoke/v1",
        "managed_clusters": "ocm.managed-clusters/v1",
    },
    "metalfleet.components.rancher_vcluster.access": {
        "credentials": "vcluster.credentials/v1",
        "is_ready": "vcluster.ready/v1",
    },
    "metalfleet.components.rancher_vcluster.addon": {
        "AddonRules": "vcluster.addon/v1",
        "converge": "vcluster.addon-deployed/v1",
        "is_as_declared": "vcluster.addon-deployed/v1",
    },
    "metalfleet.components.rancher_vcluster.changes": {
        "changes": "vcluster.settings/v1",
        "removal": "vcluster.removal/v1",
    },
    "metalfleet.components.rancher_vcluster.host": {
        "nothing": "vcluster.withdrawal/v1",
        "read_vip": "vcluster.vip/v1",
    },
    "metalfleet.components.rancher_vcluster.volume": {
        "VolumeRules": "vcluster.volume/v1",
    },
    "metalfleet.components.self_managed_rancher.guards": {
        "hosts_at_stake": "capi.hosts/v1",
        "removal": "capi.removal/v1",
        "upgrades": "capi.upgrades/v1",
    },
    "metalfleet.components.self_managed_rancher.machines": {
        "MachineRules": "capi.machines/v1",
        "has_settled": "capi.machines-settled/v1",
    },
    "metalfleet.components.self_managed_rancher.pivot.actions": {
        "begin": "capi.begin/v1",
        "bootstrap": "capi.bootstrap/v1",
        "delete_machines": "capi.delete-machines/v1",
        "drop": "capi.drop-bootstrap-cluster/v1",
        "move_back": "capi.move-back/v1",
        "pivot": "capi.pivot/v1",
        "restart_first_ironic": "capi.restart-first-ironic/v1",
        "stop_first_ironic": "capi.stop-first-ironic/v1",
        "teardown": "capi.teardown/v1",
    },
    "metalfleet.components.self_managed_rancher.protection": {
        "is_enforced": "capi.protection-enforced/v1",
    },
    "metalfleet.components.self_managed_rancher.providers": {
        "ProviderRules": "capi.provider/v1",
        "TurtlesRules": "capi.turtles-provider/v1",
        "turtles_is_running": "capi.turtles-running/v1",
    },
}
RELEASED_IDS = {f"{module}:{name}": id_ for module, ids in _BY_MODULE.items() for name, id_ in ids.items()}
