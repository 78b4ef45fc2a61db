"""The `OcmFleet` component."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import pulumi
from pydantic import SecretStr

from metalfleet.base.computed import derived, derived_secret, sources_in
from metalfleet.base.errors import Failure
from metalfleet.base.model import Problem
from metalfleet.components.common.fields import Ciphertext, readable
from metalfleet.components.common.marks import Recorded, marked
from metalfleet.components.ocm_fleet import chart_add_ons, controller, eks, images, placed_workloads
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.fields import given
from metalfleet.components.ocm_fleet.hub.lifecycle import HubLifecycle, HubSettings, OcmLifecycle, OcmSettings
from metalfleet.components.ocm_fleet.kinds import MANAGED_CLUSTER
from metalfleet.components.ocm_fleet.kubeconfigs import Kubeconfig, SpokeKubeconfig
from metalfleet.components.ocm_fleet.objects import hub_objects, spoke_objects
from metalfleet.components.ocm_fleet.placements import (
    LabelLifecycle,
    PlacementLifecycle,
    Selection,
    SelectionLifecycle,
    cluster_labels,
    placement_objects,
    specs_text,
)
from metalfleet.components.ocm_fleet.spokes.lifecycle import (
    OfHub,
    SpokeLifecycle,
    SpokesSettings,
    managed_clusters,
)
from metalfleet.components.ocm_fleet.spokes.readiness import absent_spokes
from metalfleet.components.ocm_fleet.spokes.resolved import Spoke
from metalfleet.kube.objects import Object
from metalfleet.kube.resources.cluster import Cluster, Credentials, unquotable
from metalfleet.kube.resources.component import After, ConfiguredComponent, Exported
from metalfleet.kube.resources.guard import Guard, GuardLifecycle
from metalfleet.kube.resources.object_set import ObjectSet, OwnedSet, set_is_ready
from metalfleet.kube.resources.packing import Item, as_inputs

_ENCRYPTED = Ciphertext(""), Ciphertext("")


class OcmFleet(ConfiguredComponent):
    """An Open Cluster Management hub on `cluster`, and its spokes.

    :param spoke_clusters: By name, each cluster that a spoke's `cluster` names.
    :param after: What must be done before anything is installed.
    """

    hub_address = Exported[dict[str, str]]("hub")
    managed_clusters = Exported[dict[str, str]]("managedClusters")
    iam_roles = Exported[dict[str, Any] | None]("iamRoles")

    def __init__(
        self,
        name: str,
        args: OcmFleetArgs,
        *,
        cluster: Cluster,
        spoke_clusters: Mapping[str, Cluster | Credentials] | None = None,
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("metalfleet:index:OcmFleet", name, args, opts)
        args = images.with_mirror(name, args, cluster.sources)
        self._prefix, self._args, self._cluster = name, args, cluster
        self._uploads = _uploads_at_hand(args, spoke_clusters or {})
        for note in _notes(args):
            pulumi.log.warn(note, self)
        address = args.hub.to_dict("name", "namespace")
        settings = OcmSettings(
            **address,
            adopt=args.adopt,
            find_ca_of=None if args.hub.ca else args.hub.api_server,
            immutable=marked(args),
            recorded=marked(args, Recorded),
            versions=[args.bundle],
        ).refusing(self.objections(args, self._objections))
        guard = Guard(name, OcmLifecycle, settings, parent=self, cluster=cluster, after=after)
        self.hub = self._hub([guard, controller.install(name, args, cluster, self, guard)])
        add_ons = chart_add_ons.install(args, cluster, self, [self.hub])
        selecting = placement_objects(
            args.cluster_sets, args.placements, [each for _, each in args.placed_workloads]
        )
        moves = placed_workloads.moves(name, args, selecting, cluster, self)
        self.spokes = self._spokes(spoke_clusters or {}, [guard, self.hub, *add_ons, moves])
        names, labels = self._labels(selecting)
        placements = cluster.objects(
            f"{name}-placements",
            selecting,
            parent=self,
            # A Placement that came before the labels would choose clusters, and then leave them.
            after=[self.hub, self.spokes, labels],
            lifecycle=PlacementLifecycle,
            adopt=args.adopt,
        )
        # The hub may have been waiting for the spokes to give up an add-on.
        hub_is_ready = cluster.wait(
            f"{name}-hub-follows",
            set_is_ready,
            OwnedSet(owner=cluster.access.id, set=f"{name}-hub"),
            what="the hub",
            parent=self,
            after=[self.spokes],
            triggers=[self.hub.applied],
        )
        klusterlets = cluster.wait(
            f"{name}-klusterlets",
            set_is_ready,
            OwnedSet(owner=cluster.access.id, set=f"{name}-spokes", awaits_sites=False),
            what="the klusterlets",
            parent=self,
            after=[self.spokes, hub_is_ready],
            triggers=[args.bundle.value],
        )
        cluster.wait(
            f"{name}-absent-spokes",
            absent_spokes,
            OwnedSet(owner=cluster.access.id, set=f"{name}-spokes"),
            what="the spokes' connections",
            parent=self,
            after=[klusterlets],
            recheck=absent_spokes,
        )
        delivered = placed_workloads.deliver(name, args, [self.spokes, labels, placements], cluster, self)
        # The sets refuse a removal by themselves. This has Pulumi refuse it too, even in the preview of `destroy`.
        protected = pulumi.ResourceOptions(protect=args.hub.protect or None)
        Guard(
            f"{name}-removal",
            GuardLifecycle,
            parent=self,
            after=[placements, klusterlets, delivered],
            opts=protected,
        )
        self.outputs = {"hub": address, "managedClusters": names, **_iam_roles(args)}
        self.register_outputs(self.outputs)

    def _objections(self, args: OcmFleetArgs) -> list[Problem]:
        spokes = args.resolved_spokes
        # The objections fill it, and the spokes whose clusters come later are compared with it.
        self._servers = spokes.servers()
        return [*args.unworkable(), *spokes.objections(self._servers, self._uploads)]

    def _hub(self, after: After) -> ObjectSet:
        args = self._args
        enabled = {
            each.config_name for spoke in args.resolved_spokes.spokes for each in spoke.settings.add_ons
        }
        return self._cluster.objects(
            f"{self._prefix}-hub",
            {args.hub.name: hub_objects(args)},
            parent=self,
            after=after,
            lifecycle=HubLifecycle,
            settings=HubSettings(
                **args.hub.to_dict("protect", "moved_from", "remove_add_ons"),
                addon_mode=args.has_agents,
                bundle=args.bundle,
                enabled_add_ons=sorted(enabled),
                controller_namespace=args.controller.namespace,
                **given({"pinnedImages": args.pinned_images}),
            ),
            adopt=args.adopt,
            timeout=args.timeout_seconds or 1800,
        )

    def _spokes(self, clusters: Mapping[str, Cluster | Credentials], after: After) -> ObjectSet:
        args = self._args
        members, spokes = {}, args.resolved_spokes.spokes
        later = {each.name for each in args.spokes if sources_in(each.kubeconfig)}
        uploads = derived(_own_uploads, args) if later else {}
        for spoke in spokes:
            access: tuple[Any, ...] = () if spoke.is_hub else (spoke.upload or _ENCRYPTED)[:2]
            if spoke.name in later:
                access = tuple(derived_secret(_part_of_upload, uploads, spoke.name, n) for n in range(2))
            if spoke.cluster:
                if spoke.cluster not in clusters:
                    raise Failure(f"{spoke.path}.cluster: pass {spoke.cluster} in `spoke_clusters`")
                access = self._access(spoke, clusters[spoke.cluster])
            members[spoke.name] = spoke_objects(args, spoke, *access)
        return self._cluster.objects(
            f"{self._prefix}-spokes",
            members,
            parent=self,
            # A spoke whose cluster was destroyed first could never unjoin.
            after=[*after, *(each.access for each in clusters.values() if isinstance(each, Cluster))],
            lifecycle=SpokeLifecycle,
            settings=SpokesSettings(
                **args.hub.to_dict("protect", "other_add_ons"),
                **args.to_dict("removing_spokes"),
                **given({"hubLookupIsSet": any(map(_sets_hub_lookup, spokes))}),
                **given({"clusters": {spoke.name: spoke.cluster for spoke in spokes if spoke.cluster}}),
                **given({"distinct": [spoke.name for spoke in spokes if spoke.settings.distinct]}),
                **given({"pinnedImages": args.pinned_images}),
                **given({"siteTimeout": args.join_timeout_seconds}),
                addon_mode=args.has_agents,
                force_remove=args.force_remove,
            ),
            adopt=[spoke.name for spoke in spokes if spoke.settings.adopt],
            if_exists="set `adopt: true` on the spoke to manage it as it is",
            timeout=args.timeout,
        )

    def _access(self, spoke: Spoke, source: Cluster | Credentials) -> tuple[Any, Any]:
        """The parts of a `SpokeKubeconfig`, for a kubeconfig that may not exist until its cluster does."""
        if isinstance(source.kubeconfig, Ciphertext):
            return _ENCRYPTED

        def prepare(kubeconfig: str) -> list[str]:
            # The Guard judges those that were at hand.
            if (upload := self._uploads.get(spoke.name)) is None:
                upload = _upload(self._args, spoke, source, kubeconfig)
                if objection := spoke.objection(upload, self._servers):
                    raise pulumi.RunError(f"spoke {spoke.name}: {objection}")
            return [upload.text.get_secret_value(), upload.server]

        # The URN is known once the settings have been checked.
        checked: pulumi.Output[Any] = pulumi.Output.from_input(self.urn.future())
        text: pulumi.Output[str] = pulumi.Output.secret(as_inputs(unquotable(source.kubeconfig)))
        parts = pulumi.Output.all(text, checked).apply(lambda known: prepare(known[0]))
        return parts[0], parts[1]

    def _labels(self, selecting: list[Object]) -> tuple[pulumi.Output[dict[str, str]], ObjectSet]:
        """OCM cannot label a cluster as it joins, and only then is its ManagedCluster's name known."""
        spokes = self._args.resolved_spokes.spokes
        listed = sorted(spoke.name for spoke in spokes)
        joined = self._cluster.wait(
            f"{self._prefix}-names",
            managed_clusters,
            OfHub(hub=self._args.hub.to_dict("name", "namespace")),
            what="the names of the ManagedClusters",
            parent=self,
            after=[self.spokes],
            triggers=[hashlib.sha256(" ".join(listed).encode()).hexdigest()[:16]],
            recheck=managed_clusters,
        )
        # A preview that follows a failed update may hold the names of other spokes than these.
        names = joined.value("names").apply(lambda found: {name: found.get(name, "") for name in listed})
        patches = {
            spoke.name: [MANAGED_CLUSTER.new(Item(names, spoke.name), labels=labels)]
            for spoke in spokes
            if (labels := cluster_labels(spoke.settings))
        }
        selection = Selection(
            labels={spoke.name: cluster_labels(spoke.settings) for spoke in spokes},
            selectors=specs_text(selecting),
        )
        guard = Guard(
            f"{self._prefix}-selection", SelectionLifecycle, selection, parent=self, cluster=self._cluster
        )
        return names, self._cluster.objects(
            f"{self._prefix}-labels",
            patches,
            parent=self,
            after=[joined, guard],
            lifecycle=LabelLifecycle,
            patch=True,
        )


def _own_uploads(args: OcmFleetArgs) -> dict[str, list[str]]:
    uploads = {spoke.name: spoke.upload for spoke in args.resolved_spokes.spokes}
    return {name: [each.text.get_secret_value(), each.server] for name, each in uploads.items() if each}


def _part_of_upload(uploads: Mapping[str, list[SecretStr]], spoke: str, index: int) -> str:
    return uploads[spoke][index].get_secret_value()


def _sets_hub_lookup(spoke: Spoke) -> bool:
    return spoke.is_hub and spoke.settings.klusterlet.force_internal_endpoint_lookup is not None


def _upload(
    args: OcmFleetArgs, spoke: Spoke, source: Cluster | Credentials, kubeconfig: str
) -> SpokeKubeconfig:
    try:
        context = spoke.context or source.context
        return Kubeconfig.load(kubeconfig).upload(context, spoke.server, args.kubernetes_provider)
    except Failure as failure:
        raise pulumi.RunError(f"spoke {spoke.name}: {failure}") from None


def _uploads_at_hand(
    args: OcmFleetArgs, clusters: Mapping[str, Cluster | Credentials]
) -> dict[str, SpokeKubeconfig]:
    """By spoke, for those that name a cluster whose kubeconfig is neither encrypted nor an Output."""
    uploads = {}
    for spoke in args.resolved_spokes.spokes:
        if source := clusters.get(spoke.cluster or ""):
            text = (
                readable(source.kubeconfig) if isinstance(source.kubeconfig, SecretStr) else source.kubeconfig
            )
            if isinstance(text, str):
                uploads[spoke.name] = _upload(args, spoke, source, text)
    return uploads


def _iam_roles(args: OcmFleetArgs) -> dict[str, Any]:
    if not (hub := args.hub.registration_auth.hub_cluster_arn):
        return {}
    spokes = {
        spoke.name: eks.spoke_role(hub, spoke.arn) for spoke in args.resolved_spokes.spokes if spoke.arn
    }
    return {"iamRoles": {"hub": eks.hub_role(hub), "spokes": spokes}}


def _notes(args: OcmFleetArgs) -> Iterator[str]:
    settings = [spoke.settings for spoke in args.resolved_spokes.spokes]
    if args.uses_iam and any(
        each.add_ons and each.klusterlet.addon_kube_client_registration_auth != "token" for each in settings
    ):
        yield (
            "add-ons that register by certificate cannot do so with an EKS hub; "
            "set `klusterlet.addonKubeClientRegistrationAuth: token` before a spoke joins"
        )
