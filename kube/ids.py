"""The stable ids by which state and ledgers name a lifecycle, a probe or an action.

Code that moves keeps its id: change its place here. Code whose saved settings change shape gets a new id, and the
old id stays for as long as a state can hold it.
"""

import pkgutil
from typing import Any

from metalfleet.kube.released_ids import RELEASED_IDS

_BY_MODULE = {
    "metalfleet.kube.rules": {
        "kube.objects/v1": "Rules",
    },
    "metalfleet.kube.object_set": {
        "kube.objects-ready/v1": "set_is_ready",
    },
    "metalfleet.kube.registry": {
        "kube.registry-login/v1": "LoginRules",
    },
    "metalfleet.kube.step": {
        "kube.nothing/v1": "nothing",
    },
    "metalfleet.stacks.lost_file": {
        "stack.file/v1": "lost",
    },
    "metalfleet.stacks.names": {
        "stack.names/v1": "renames",
    },
    "metalfleet.components.common.cert_manager": {
        "cert-manager.installed/v1": "is_installed",
        "cert-manager.only-one/v1": "is_the_only_one",
    },
    "metalfleet.components.bare_metal.host_rules": {
        "metal3.host/v1": "HostRules",
    },
    "metalfleet.components.bare_metal.ironic_rules": {
        "metal3.ironic/v1": "IronicRules",
        "metal3.ironic-login/v1": "ironic_login",
    },
    "metalfleet.components.bare_metal.modes": {
        "metal3.installed/v1": "has_host_kind",
        "metal3.mode/v1": "mode_change",
    },
    "metalfleet.components.bare_metal.operators": {
        "metal3.operator/v1": "OperatorRules",
    },
    "metalfleet.components.common.rancher.access": {
        "rancher.binding/v1": "BindingRules",
        "rancher.role/v1": "RoleRules",
    },
    "metalfleet.components.common.rancher.fleet_targets": {
        "rancher.cluster-labels/v1": "LabelRules",
        "rancher.fleet-targets/v1": "label_changes",
    },
    "metalfleet.components.common.rancher.git_repos": {
        "rancher.git-repo/v1": "GitRepoRules",
    },
    "metalfleet.components.common.rancher.handle": {
        "rancher.ready/v1": "is_ready",
        "rancher.identity/v1": "read_identity",
    },
    "metalfleet.components.common.rancher.imports": {
        "rancher.import/v1": "ImportRules",
        "rancher.importable/v1": "is_importable",
    },
    "metalfleet.components.common.rancher.login": {
        "rancher.login/v1": "LoginRules",
        "rancher.login-secret/v1": "LoginSecretRules",
    },
    "metalfleet.components.common.rancher.projects": {
        "rancher.project-membership/v1": "MembershipRules",
        "rancher.project-namespace/v1": "NamespaceRules",
        "rancher.project/v1": "ProjectRules",
        "rancher.project-removal/v1": "spares_namespaces",
    },
    "metalfleet.components.common.rancher.registration": {
        "rancher.deregister/v1": "deregister",
        "rancher.has-agent/v1": "has_agent",
        "rancher.may-register/v1": "may_register",
        "rancher.register/v1": "register",
        "rancher.remove-agent/v1": "remove_agent",
    },
    "metalfleet.components.common.rancher.server_rules": {
        "rancher.server-secret/v1": "ServerSecretRules",
        "rancher.server/v1": "server_changes",
    },
    "metalfleet.components.common.rancher.settings": {
        "rancher.feature/v1": "FeatureRules",
        "rancher.setting/v1": "SettingRules",
    },
    "metalfleet.components.common.rancher.users": {
        "rancher.user/v1": "UserRules",
    },
    "metalfleet.components.harvester_mcm.adopted_guests": {
        "harvester.adopted-guest/v1": "AdoptedGuestRules",
    },
    "metalfleet.components.harvester_mcm.before_installation": {
        "harvester.registration-url/v1": "registration_url",
    },
    "metalfleet.components.harvester_mcm.embedded": {
        "harvester.locked-feature/v1": "LockedRules",
        "harvester.manager-support/v1": "SupportRules",
    },
    "metalfleet.components.harvester_mcm.guest_identity": {
        "harvester.guest-logins/v1": "kubeconfigs",
    },
    "metalfleet.components.harvester_mcm.guest_rules": {
        "harvester.guest/v1": "GuestRules",
        "harvester.guest-ready/v1": "is_ready",
        "harvester.guest-protection/v1": "stays_while_protected",
        "harvester.guest-token/v1": "token",
    },
    "metalfleet.components.harvester_mcm.images": {
        "harvester.image/v1": "ImageRules",
    },
    "metalfleet.components.harvester_mcm.ip_pools": {
        "harvester.ip-pool/v1": "IpPoolRules",
    },
    "metalfleet.components.harvester_mcm.networks": {
        "harvester.network/v1": "NetworkRules",
        "harvester.uplink/v1": "UplinkRules",
    },
    "metalfleet.components.harvester_mcm.preflight": {
        "harvester.identity/v1": "identity",
        "harvester.settings/v1": "may_change",
        "harvester.removal/v1": "may_remove",
    },
    "metalfleet.components.harvester_mcm.rules": {
        "harvester.objects/v1": "HarvesterRules",
        "harvester.namespace/v1": "NamespaceRules",
    },
    "metalfleet.components.harvester_mcm.shared": {
        "harvester.workload-flag/v1": "WorkloadFlagRules",
        "harvester.rancher-fit/v1": "can_manage",
        "harvester.ui-extension/v1": "extension_loads",
    },
    "metalfleet.components.harvester_mcm.workloads": {
        "harvester.workload/v1": "WorkloadRules",
        "harvester.workload-chart/v1": "inspect_chart",
        "harvester.mark-volumes/v1": "mark_volumes",
        "harvester.spare-volumes/v1": "spare_volumes",
    },
    "metalfleet.components.ocm_fleet.controller": {
        "ocm.chart-crds/v1": "ChartCrdRules",
    },
    "metalfleet.components.ocm_fleet.hub_rules": {
        "ocm.hub/v1": "HubRules",
        "ocm.only-hub/v1": "is_the_only_hub",
    },
    "metalfleet.components.ocm_fleet.placements": {
        "ocm.cluster-labels/v1": "LabelRules",
        "ocm.placement/v1": "PlacementRules",
    },
    "metalfleet.components.ocm_fleet.removal": {
        "ocm.removal/v1": "fleet_removal",
    },
    "metalfleet.components.ocm_fleet.spoke_rules": {
        "ocm.spoke/v1": "SpokeRules",
        "ocm.managed-clusters/v1": "managed_clusters",
    },
    "metalfleet.components.rancher_vcluster.access": {
        "vcluster.credentials/v1": "credentials",
        "vcluster.ready/v1": "is_ready",
    },
    "metalfleet.components.rancher_vcluster.addon": {
        "vcluster.addon/v1": "AddonRules",
        "vcluster.addon-deployed/v1": "converge",
        "vcluster.addon-as-declared/v1": "is_as_declared",
    },
    "metalfleet.components.rancher_vcluster.changes": {
        "vcluster.settings/v1": "changes",
        "vcluster.removal/v1": "removal",
    },
    "metalfleet.components.rancher_vcluster.host": {
        "vcluster.withdrawal/v1": "nothing",
        "vcluster.vip/v1": "read_vip",
    },
    "metalfleet.components.rancher_vcluster.keys": {
        "vcluster.keys-kept/v1": "are_kept",
        "vcluster.keep-keys/v1": "keep",
    },
    "metalfleet.components.rancher_vcluster.volume": {
        "vcluster.volume/v1": "VolumeRules",
    },
    "metalfleet.components.self_managed_rancher.guards": {
        "capi.hosts/v1": "hosts_at_stake",
        "capi.removal/v1": "removal",
        "capi.upgrades/v1": "upgrades",
    },
    "metalfleet.components.self_managed_rancher.machines": {
        "capi.machines/v1": "MachineRules",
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
        "capi.protection-enforced/v1": "is_enforced",
    },
    "metalfleet.components.self_managed_rancher.providers": {
        "capi.provider/v1": "ProviderRules",
        "capi.turtles-provider/v1": "TurtlesRules",
        "capi.turtles-running/v1": "turtles_is_running",
    },
}
PATHS = {id_: f"{module}:{name}" for module, names in _BY_MODULE.items() for id_, name in names.items()}
_IDS = {path: id_ for id_, path in PATHS.items()}


def id_of(code: Any) -> str:
    """What a state holds for a class or function. For a user's own, that is its import path."""
    path = f"{code.__module__}:{code.__qualname__}"
    if code.__module__ == "__main__" or "<" in code.__qualname__:
        raise TypeError(f"{code.__qualname__} must be at the top level of an importable module")
    if path.startswith("metalfleet.") and path not in _IDS:
        raise TypeError(f"{path} needs an id in {__name__}")
    return _IDS.get(path, path)


def current_id(saved: str) -> str:
    return RELEASED_IDS.get(saved, saved)


def load(saved: str) -> Any:
    id_ = current_id(saved)
    return pkgutil.resolve_name(PATHS.get(id_, id_))
