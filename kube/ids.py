"""The stable ids by which state and ledgers name a lifecycle, a probe or an action.

Code that moves keeps its id: change its place here. When a lifecycle's saved settings change shape, raise the
version in its id, and have its `Settings.upgrade` read the earlier ones.
"""

import pkgutil
from typing import Any

from metalfleet.base.errors import Failure
from metalfleet.kube.released_ids import RELEASED_IDS

_BY_MODULE = {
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
    "metalfleet.components.rancher.content.access": {
        "rancher.binding/v1": "BindingLifecycle",
        "rancher.role/v1": "RoleLifecycle",
    },
    "metalfleet.components.rancher.fleet_targets": {
        "rancher.cluster-labels/v1": "ImportLabelLifecycle",
        "rancher.fleet-targets/v1": "TargetsLifecycle",
    },
    "metalfleet.components.rancher.content.git_repos": {
        "rancher.git-repo/v1": "GitRepoLifecycle",
    },
    "metalfleet.components.rancher.handle": {
        "rancher.ready/v1": "is_ready",
        "rancher.identity/v1": "read_identity",
    },
    "metalfleet.components.rancher.imports": {
        "rancher.import/v1": "ImportLifecycle",
        "rancher.importable/v1": "ImportableLifecycle",
    },
    "metalfleet.components.rancher.joining": {
        "rancher.agents/v1": "await_agents",
        "rancher.connections/v1": "connections",
        "rancher.force-remove/v1": "ForceRemoveLifecycle",
        "rancher.registration-commands/v1": "commands",
    },
    "metalfleet.components.ocm_fleet.spokes.readiness": {
        "ocm.absent-spokes/v1": "absent_spokes",
    },
    "metalfleet.components.rancher.content.limits": {
        "rancher.lower-quotas/v1": "LowerQuotasHook",
    },
    "metalfleet.components.rancher.content.login": {
        "rancher.login/v1": "LoginLifecycle",
        "rancher.login-secret/v1": "LoginSecretLifecycle",
    },
    "metalfleet.components.rancher.content.projects": {
        "rancher.project-membership/v1": "MembershipLifecycle",
        "rancher.project-namespace/v1": "ProjectNamespaceLifecycle",
        "rancher.project/v1": "ProjectLifecycle",
        "rancher.project-removal/v2": "ProjectRemovalLifecycle",
    },
    "metalfleet.components.rancher.registration": {
        "rancher.may-register/v1": "DeregisterHook",
        "rancher.register/v1": "RegisterHook",
    },
    "metalfleet.components.rancher.server_lifecycle": {
        "rancher.server-secret/v1": "ServerSecretLifecycle",
        "rancher.server/v1": "ServerLifecycle",
    },
    "metalfleet.components.rancher.settings": {
        "rancher.feature/v1": "FeatureLifecycle",
        "rancher.setting/v1": "SettingLifecycle",
    },
    "metalfleet.components.rancher.content.users": {
        "rancher.user/v1": "UserLifecycle",
    },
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
    "metalfleet.components.ocm_fleet.controller": {
        "ocm.binder/v1": "BinderLifecycle",
        "ocm.chart-crds/v1": "ChartCrdLifecycle",
    },
    "metalfleet.components.ocm_fleet.hub.lifecycle": {
        "ocm.hub/v1": "HubLifecycle",
        "ocm.only-hub/v1": "OcmLifecycle",
    },
    "metalfleet.components.ocm_fleet.placements": {
        "ocm.selection/v1": "SelectionLifecycle",
        "ocm.cluster-labels/v1": "LabelLifecycle",
        "ocm.placement/v1": "PlacementLifecycle",
    },
    "metalfleet.components.ocm_fleet.spokes.lifecycle": {
        "ocm.spoke/v1": "SpokeLifecycle",
        "ocm.managed-clusters/v1": "managed_clusters",
    },
    "metalfleet.components.rancher_vcluster.access": {
        "vcluster.credentials/v1": "credentials",
        "vcluster.ready/v1": "NoteRunHook",
    },
    "metalfleet.components.rancher_vcluster.addon": {
        "vcluster.addon/v1": "AddonLifecycle",
        "vcluster.addon-deployed/v1": "DeployHook",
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
PATHS = {id_: f"{module}:{name}" for module, names in _BY_MODULE.items() for id_, name in names.items()}
_VERSIONS = {name: int(version) for name, _, version in (id_.partition("/v") for id_ in PATHS)}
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
    """The id, with its saved version, for what format version 1 of the state names by an import path."""
    return RELEASED_IDS.get(saved, saved)


def version_of(saved: str) -> tuple[int, int]:
    """The version that was saved, and today's."""
    name, _, was = current_id(saved).partition("/v")
    return int(was or 0), _VERSIONS.get(name, 0)


def load(saved: str) -> Any:
    (was, now), name = version_of(saved), current_id(saved).partition("/v")[0]
    if was > now:
        raise Failure(f"the stack's state holds {saved}, from a later metalfleet; upgrade this one")
    return pkgutil.resolve_name(PATHS[f"{name}/v{now}"] if was else saved)
