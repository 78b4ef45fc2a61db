"""Declares rancher-backup around the Rancher that it backs up."""

from typing import Any

import pulumi

from metalfleet.catalog import artifacts
from metalfleet.components.rancher.backup import backups, images, lifecycle
from metalfleet.components.rancher.backup.history import restore_name
from metalfleet.components.rancher.backup.objects import BACKUP_NAMESPACE, backup_secrets, storage
from metalfleet.components.rancher.backup.restore import RestoreHook, RestoreSettings
from metalfleet.components.rancher.backup_args import BackupArgs
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.kube.apply.registry import login_objects
from metalfleet.kube.objects import NAMESPACE
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.hook import Hook
from metalfleet.kube.resources.release import ReleaseFinalizer


def versioned_restore(server: RancherServerArgs) -> str | None:
    """The name of the restore, if its file says which Rancher it is from. Rancher may then go back to that."""
    restore = server.backup and server.backup.restore
    return restore_name(restore.file, restore.attempt) if restore and restore.rancher else None


class Backups:
    """Declares what comes before Rancher's release. Call `schedule` once Rancher works."""

    restored: Hook
    """What Rancher must come after."""

    def __init__(
        self,
        name: str,
        server: RancherServerArgs,
        args: BackupArgs,
        *,
        cluster: Cluster,
        parent: pulumi.Resource,
        after: After,
    ) -> None:
        self._name, self._server, self._args, self._cluster, self._parent = (
            name,
            server,
            args,
            cluster,
            parent,
        )
        self._storage = storage(args.s3)
        rancher, timeout = server.chart_version, server.timeout
        settings = lifecycle.OperatorSettings(rancher=rancher, chart=args.chart(rancher))
        guard = Guard(
            name, lifecycle.OperatorLifecycle, settings, parent=parent, cluster=cluster, after=after
        )
        secrets = [*backup_secrets(args), *login_objects(images.registry_of(server), BACKUP_NAMESPACE)]
        stored = cluster.objects(
            f"{name}-secrets",
            [NAMESPACE.new(BACKUP_NAMESPACE), *secrets],
            parent=parent,
            after=[guard],
            lifecycle=lifecycle.BackupSecretLifecycle,
        )
        saved = cluster.hook(
            f"{name}-before-upgrade",
            backups.BeforeUpgradeHook,
            backups.Upgrade(
                rancher=rancher, storage=self._storage, timeout=timeout, restore=versioned_restore(server)
            ),
            what="the backup before an upgrade",
            parent=parent,
            after=[guard, stored],
            timeout=timeout,
        )
        operator = self._operator([guard, saved])
        self.restored = cluster.hook(
            f"{name}-restore",
            RestoreHook,
            RestoreSettings(
                **(args.restore.to_dict() if args.restore else {}),
                storage=self._storage,
                owner=cluster.access.id,
                secrets=secrets,
                secrets_set=f"{name}-secrets",
            ),
            what="restores of Rancher",
            parent=parent,
            after=[guard, operator],
            timeout=timeout,
        )
        self._triggers = [stored.applied, operator.revision, self.restored.applied]

    def _operator(self, after: After) -> ReleaseFinalizer:
        args, cluster = self._args, self._cluster
        version = args.chart(self._server.chart_version)
        # The Guard has judged the version, which must be free to follow Rancher's.
        version = version._replace(named=version.value)
        chart = artifacts.RANCHER_BACKUP.at(version.value, args.repository)
        place: dict[str, Any] = {"namespace": BACKUP_NAMESPACE, "version": version, "parent": self._parent}
        # As adopted, it stays on removal, and is taken up again: uninstalling it would delete the CRDs.
        crds = cluster.release(
            "rancher-backup-crd",
            artifacts.RANCHER_BACKUP_CRD.at(source=args.repository),
            {},
            after=after,
            adopt=True,
            **place,
        )
        return cluster.release(
            "rancher-backup",
            chart,
            images.chart_values(self._server, args, chart, cluster.sources),
            own_values=images.OWN_VALUES,
            after=[crds],
            adopt=args.adopt,
            if_exists="set `backup.adopt: true` to manage it",
            timeout=self._server.timeout,
            **place,
        )

    def schedule(self, rancher: pulumi.Resource) -> None:
        args, server = self._args, self._server
        self._cluster.hook(
            f"{self._name}-schedule",
            backups.ScheduleHook,
            backups.Schedule(
                rancher=server.chart_version,
                storage=self._storage,
                timeout=server.timeout,
                schedule=args.schedule,
                retention=args.retention,
            ),
            what="the schedule of backups",
            parent=self._parent,
            after=[rancher, self.restored],
            triggers=self._triggers,
            timeout=server.timeout,
        )
