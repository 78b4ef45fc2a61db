"""The stable ids by which state and ledgers name a lifecycle, a probe or an action.

Code that moves keeps its id: change its place here. Code whose saved settings change shape gets a new id, and the
old id stays for as long as a state can hold it.
"""

import pkgutil
from typing import Any

from metalfleet.kube.released_ids import RELEASED_IDS

_BY_MODULE = {
    "metalfleet.kube.apply.lifecycle": {
        "kube.objects/v1": "Lifecycle",
    },
    "metalfleet.kube.resources.object_set": {
        "kube.objects-ready/v1": "set_is_ready",
    },
    "metalfleet.kube.apply.registry": {
        "kube.registry-login/v1": "PullSecretLifecycle",
    },
    "metalfleet.kube.resources.step": {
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
    "metalfleet.components.bare_metal.hosts.lifecycle": {
        "metal3.host/v1": "HostLifecycle",
    },
    "metalfleet.components.bare_metal.ironic_lifecycle": {
        "metal3.ironic/v1": "IronicLifecycle",
        "metal3.ironic-login/v1": "ironic_login",
    },
    "metalfleet.components.bare_metal.lifecycle": {
        "metal3.installed/v1": "has_host_kind",
        "metal3.mode/v1": "mode_change",
    },
    "metalfleet.components.bare_metal.operators": {
        "metal3.operator/v1": "OperatorLifecycle",
    },
    "metalfleet.components.rancher.access": {
        "rancher.binding/v1": "BindingLifecycle",
        "rancher.role/v1": "RoleLifecycle",
    },
    "metalfleet.components.rancher.fleet_targets": {
        "rancher.cluster-labels/v1": "ImportLabelLifecycle",
        "rancher.fleet-targets/v1": "label_changes",
    },
    "metalfleet.components.rancher.git_repos": {
        "rancher.git-repo/v1": "GitRepoLifecycle",
    },
    "metalfleet.components.rancher.handle": {
        "rancher.ready/v1": "is_ready",
        "rancher.identity/v1": "read_identity",
    },
    "metalfleet.components.rancher.imports": {
        "rancher.import/v1": "ImportLifecycle",
        "rancher.importable/v1": "is_importable",
    },
    "metalfleet.components.rancher.login": {
        "rancher.login/v1": "LoginLifecycle",
        "rancher.login-secret/v1": "LoginSecretLifecycle",
    },
    "metalfleet.components.rancher.projects": {
        "rancher.project-membership/v1": "MembershipLifecycle",
        "rancher.project-namespace/v1": "ProjectNamespaceLifecycle",
        "rancher.project/v1": "ProjectLifecycle",
        "rancher.project-removal/v1": "spares_namespaces",
    },
    "metalfleet.components.rancher.registration": {
        "rancher.deregister/v1": "deregister",
        "rancher.has-agent/v1": "has_agent",
        "rancher.may-register/v1": "may_register",
        "rancher.register/v1": "register",
        "rancher.remove-agent/v1": "remove_agent",
    },
    "metalfleet.components.rancher.server_lifecycle": {
        "rancher.server-secret/v1": "ServerSecretLifecycle",
        "rancher.server/v1": "server_changes",
    },
    "metalfleet.components.rancher.settings": {
        "rancher.feature/v1": "FeatureLifecycle",
        "rancher.setting/v1": "SettingLifecycle",
    },
    "metalfleet.components.rancher.users": {
        "rancher.user/v1": "UserLifecycle",
    },
    "metalfleet.components.harvester_mcm.adopted_guests": {
        "harvester.adopted-guest/v1": "AdoptedGuestLifecycle",
    },
    "metalfleet.components.harvester_mcm.before_installation": {
        "harvester.registration-url/v1": "registration_url",
    },
    "metalfleet.components.harvester_mcm.embedded": {
        "harvester.locked-feature/v1": "LockedLifecycle",
        "harvester.manager-support/v1": "SupportLifecycle",
    },
    "metalfleet.components.harvester_mcm.guest_identity": {
        "harvester.guest-logins/v1": "kubeconfigs",
    },
    "metalfleet.components.harvester_mcm.guest_lifecycle": {
        "harvester.guest/v1": "GuestLifecycle",
        "harvester.guest-ready/v1": "is_ready",
        "harvester.guest-protection/v1": "stays_while_protected",
        "harvester.guest-token/v1": "token",
    },
    "metalfleet.components.harvester_mcm.vm_images": {
        "harvester.image/v1": "ImageLifecycle",
    },
    "metalfleet.components.harvester_mcm.ip_pools": {
        "harvester.ip-pool/v1": "IpPoolLifecycle",
    },
    "metalfleet.components.harvester_mcm.networks": {
        "harvester.network/v1": "NetworkLifecycle",
        "harvester.uplink/v1": "UplinkLifecycle",
    },
    "metalfleet.components.harvester_mcm.lifecycle": {
        "harvester.identity/v1": "identity",
        "harvester.settings/v1": "may_change",
        "harvester.removal/v1": "may_remove",
    },
    "metalfleet.components.harvester_mcm.set_lifecycle": {
        "harvester.objects/v1": "HarvesterLifecycle",
        "harvester.namespace/v1": "NamespaceLifecycle",
    },
    "metalfleet.components.harvester_mcm.shared": {
        "harvester.workload-flag/v1": "WorkloadFlagLifecycle",
        "harvester.rancher-fit/v1": "can_manage",
        "harvester.ui-extension/v1": "extension_loads",
    },
    "metalfleet.components.harvester_mcm.workloads": {
        "harvester.workload/v1": "WorkloadLifecycle",
        "harvester.workload-chart/v1": "inspect_chart",
        "harvester.mark-volumes/v1": "mark_volumes",
        "harvester.spare-volumes/v1": "spare_volumes",
    },
    "metalfleet.components.ocm_fleet.controller": {
        "ocm.chart-crds/v1": "ChartCrdLifecycle",
    },
    "metalfleet.components.ocm_fleet.hub_lifecycle": {
        "ocm.hub/v1": "HubLifecycle",
        "ocm.only-hub/v1": "is_the_only_hub",
    },
    "metalfleet.components.ocm_fleet.placements": {
        "ocm.cluster-labels/v1": "LabelLifecycle",
        "ocm.placement/v1": "PlacementLifecycle",
    },
    "metalfleet.components.ocm_fleet.removal": {
        "ocm.removal/v1": "fleet_removal",
    },
    "metalfleet.components.ocm_fleet.spoke_lifecycle": {
        "ocm.spoke/v1": "SpokeLifecycle",
        "ocm.managed-clusters/v1": "managed_clusters",
    },
    "metalfleet.components.rancher_vcluster.access": {
        "vcluster.credentials/v1": "credentials",
        "vcluster.ready/v1": "is_ready",
    },
    "metalfleet.components.rancher_vcluster.addon": {
        "vcluster.addon/v1": "AddonLifecycle",
        "vcluster.addon-deployed/v1": "converge",
        "vcluster.addon-as-declared/v1": "is_as_declared",
    },
    "metalfleet.components.rancher_vcluster.lifecycle": {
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
        "vcluster.volume/v1": "VolumeLifecycle",
    },
    "metalfleet.components.self_managed_rancher.lifecycle": {
        "capi.hosts/v1": "hosts_at_stake",
        "capi.removal/v1": "removal",
        "capi.upgrades/v1": "upgrades",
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
        "capi.protection-enforced/v1": "is_enforced",
    },
    "metalfleet.components.self_managed_rancher.providers": {
        "capi.provider/v1": "ProviderLifecycle",
        "capi.turtles-provider/v1": "TurtlesLifecycle",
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
