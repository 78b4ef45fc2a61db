"""Rancher's ids, by module."""

IDS = {
    "metalfleet.components.rancher.content.access": {
        "rancher.binding/v1": "BindingLifecycle",
        "rancher.role/v1": "RoleLifecycle",
    },
    "metalfleet.components.rancher.content.admin": {
        "rancher.admin-password/v1": "AdminPasswordHook",
    },
    "metalfleet.components.rancher.lifecycle": {
        "rancher.component/v1": "RancherLifecycle",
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
        "rancher.restored/v1": "RestoredLifecycle",
    },
    "metalfleet.components.rancher.backup.backups": {
        "rancher.backup-before-upgrade/v1": "BeforeUpgradeHook",
        "rancher.backup-schedule/v1": "ScheduleHook",
    },
    "metalfleet.components.rancher.backup.lifecycle": {
        "rancher.backup-operator/v1": "OperatorLifecycle",
        "rancher.backup-secret/v1": "BackupSecretLifecycle",
    },
    "metalfleet.components.rancher.backup.restore": {
        "rancher.restore/v1": "RestoreHook",
    },
    "metalfleet.components.rancher.settings": {
        "rancher.feature/v1": "FeatureLifecycle",
        "rancher.setting/v1": "SettingLifecycle",
    },
    "metalfleet.components.rancher.content.users": {
        "rancher.user/v1": "UserLifecycle",
    },
}
