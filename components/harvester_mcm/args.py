"""The settings of `HarvesterMcm`."""

from collections.abc import Iterator
from itertools import combinations
from typing import Annotated, Any

from pydantic import Field, PositiveInt
from pydantic.alias_generators import to_camel

from metalfleet.base.model import Model, Problem, nearest, repeats
from metalfleet.components.common.address_plan import AllowedOverlaps
from metalfleet.components.common.fields import Name
from metalfleet.components.common.marks import Recorded
from metalfleet.components.common.rollout import RolloutArgs
from metalfleet.components.harvester_mcm.embedded import EmbeddedArgs
from metalfleet.components.harvester_mcm.fields import PUBLIC
from metalfleet.components.harvester_mcm.guests.args import AdoptedGuestArgs, GuestArgs
from metalfleet.components.harvester_mcm.installer.args import InstallerArgs
from metalfleet.components.harvester_mcm.networks.args import (
    MANAGEMENT,
    ClusterNetworkArgs,
    IpPoolArgs,
    NetworkArgs,
    UplinkArgs,
)
from metalfleet.components.harvester_mcm.shared import LOCKED_FLAGS, WORKLOAD_FLAG, UiExtensionArgs
from metalfleet.components.harvester_mcm.vm_images import ImageArgs
from metalfleet.components.harvester_mcm.workloads.args import WorkloadArgs
from metalfleet.components.rancher.content.args import RancherContentArgs
from metalfleet.components.rancher.kinds import LOCAL, MULTI_CLUSTER

_NAMED = ("images", "cluster_networks", "networks", "ip_pools", "guests", "workloads")


class HarvesterMcmArgs(Model):
    """A Harvester under a Rancher."""

    embedded: EmbeddedArgs | None = None
    """Makes Harvester's own Rancher the manager."""
    imported_as: Name | None = None
    """Its id if the Rancher has imported it already, such as `c-m-x7k2m9qp`. It then stays on removal."""
    verify_url: bool = True
    """False if this machine can reach Rancher neither by its hostname nor by its address."""
    ui_extension: UiExtensionArgs = Field(default_factory=UiExtensionArgs)
    container_workloads: bool | None = None
    """Whether Rancher shows the containers on the hosts. By default it does if there are `workloads`."""
    workloads: tuple[WorkloadArgs, ...] = ()
    images: tuple[ImageArgs, ...] = ()
    cluster_networks: tuple[ClusterNetworkArgs, ...] = ()
    networks: tuple[NetworkArgs, ...] = ()
    ip_pools: tuple[IpPoolArgs, ...] = ()
    guests: tuple[GuestArgs, ...] = ()
    adopted_guests: tuple[AdoptedGuestArgs, ...] = ()
    rollout: Annotated[RolloutArgs, Recorded("rollout_settings")] = RolloutArgs()
    """How many guests are upgraded, rebuilt or restarted at a time."""
    content: RancherContentArgs = Field(default_factory=RancherContentArgs)
    """What is inside the Rancher. A project or cluster binding that names no cluster is the Harvester's."""
    delete_namespaces: bool = False
    """Delete a namespace that was made for guests, images or networks once none of those is left in it."""
    allowed_overlaps: AllowedOverlaps = None
    """Networks that may overlap the pod or service range of the Harvester or a guest that runs so already."""
    installer: InstallerArgs | None = None
    installed: bool = True
    """False until the machines are installed: only the installer's files and the registration are made."""
    timeout: PositiveInt = 3600
    """Seconds to wait for each stage, and for each wave of a rollout."""

    @property
    def all_guests(self) -> list[GuestArgs | AdoptedGuestArgs]:
        return [*self.guests, *self.adopted_guests]

    @property
    def image_addresses(self) -> dict[str, str]:
        return {image.name: image.address for image in self.images}

    @property
    def network_addresses(self) -> dict[str, str]:
        return {network.name: network.address for network in self.networks}

    @property
    def shows_workloads(self) -> bool | None:
        """None leaves Rancher's flag as it is."""
        return True if self.workloads else self.container_workloads

    @property
    def is_as_proposed(self) -> bool:
        """The releases that support `embedded` have Harvester's pages built in, and one switch for all."""
        return self.embedded is not None and not self.embedded.force_unsupported

    @property
    def vm_namespaces(self) -> list[str]:
        names = {guest.vm_namespace for guest in self.guests}
        names |= {image.namespace for image in self.images} | {network.namespace for network in self.networks}
        return sorted(names - {"default", PUBLIC})

    def references(self) -> Iterator[tuple[str, str, str]]:
        """Each mention of an image or a network: its path, `images` or `networks`, and the name."""
        for outer, guest in enumerate(self.guests):
            for index, pool in enumerate(guest.pools):
                path = f"guests[{outer}].pools[{index}]"
                yield f"{path}.image", "images", pool.image
                yield f"{path}.network", "networks", pool.network
                yield from ((f"{path}.extraNetworks", "networks", name) for name in pool.extra_networks)
        for outer, adopted in enumerate(self.adopted_guests):
            for name, vms in adopted.pools.items():
                for key, value in vms.to_dict("image", "network").items():
                    yield f"adoptedGuests[{outer}].pools.{name}.{key}", f"{key}s", value
        for index, ip_pool in enumerate(self.ip_pools):
            yield f"ipPools[{index}].network", "networks", ip_pool.network

    @property
    def rollout_settings(self) -> dict[str, Any] | None:
        return self.rollout.to_dict() if self.rollout.changed_keys() else None

    def content_for(self, harvester: str) -> RancherContentArgs:
        """What goes inside the Rancher, given the Harvester's name."""
        changes: dict[str, Any] = {
            key: tuple(
                each
                if "cluster" in each.model_fields_set and not (self.embedded and each.cluster == LOCAL)
                else each.model_copy(update={"cluster": harvester})
                for each in getattr(self.content, key)
            )
            for key in ("projects", "cluster_bindings")
        }
        if self.content.login and self.embedded and not self.embedded.enabled:
            changes["login"] = self.content.login.model_copy(update={"enabled": False})
        return self.content.model_copy(update=changes)

    def misfits(self, harvester: str) -> list[Problem]:
        """What is wrong once the Harvester's name is known."""
        return [each.under("content") for each in self._content_problems(harvester)]

    def _content_problems(self, harvester: str) -> Iterator[Problem]:
        content, guests = self.content_for(harvester), [guest.name for guest in self.all_guests]
        # Two projects of one name may only now turn out to be in the same cluster.
        yield from content.problems()
        yield from content.unmanaged([harvester, *guests])
        for index, each in enumerate(content.imports):
            if each.cluster in (harvester, *guests):
                yield Problem(f"imports[{index}]", f"the Rancher manages {each.cluster} already; take it out")
        hosts = {harvester, *(each.cluster for each in content.imports if each.harvester)}
        for index, repo in enumerate(content.git_repos):
            for name in sorted({*repo.clusters} & (hosts | {LOCAL} if self.embedded else hosts)):
                yield Problem(f"gitRepos[{index}].clusters", fleet_refusal(name))

    def problems(self) -> Iterator[Problem]:
        yield from self._manager_problems()
        for field in _NAMED:
            key = to_camel(field)
            for index, first in repeats(each.name for each in getattr(self, field)):
                yield Problem(f"{key}[{index}].name", f"is the same as in {key}[{first}]; give each its own")
        declared = {"images": self.image_addresses, "networks": self.network_addresses}
        for path, key, name in self.references():
            if "/" not in name and name not in declared[key]:
                hint = nearest(name, declared[key])
                yield Problem(
                    path, f"{name} is not in `{key}`, nor `namespace/name` of one that exists; {hint}"
                )
        yield from self._nic_problems()
        yield from self._guest_problems()
        yield from self._pool_problems()
        labels = {each.name: dict[str, str]() for each in self.adopted_guests} | {
            each.name: each.labels for each in self.guests
        }
        yield from self.rollout.misfits(labels)

    def _manager_problems(self) -> Iterator[Problem]:
        for flag in LOCKED_FLAGS:
            if self.content.features.get(flag) is False and flag != MULTI_CLUSTER:
                yield Problem(f"content.features.{flag}", "is locked on, as Harvester and its guests need it")
        if WORKLOAD_FLAG in self.content.features:
            yield Problem(f"content.features.{WORKLOAD_FLAG}", "cannot be set here; use `containerWorkloads`")
        if self.workloads and self.container_workloads is False:
            yield Problem("containerWorkloads", "is false, but there are `workloads`; remove those first")
        if not (self.installed or self.installer):
            yield Problem("installer", "is required with `installed: false`")
        if self.imported_as and (self.embedded or not self.installed):
            yield Problem("importedAs", "is for a Harvester that another Rancher has imported; take it out")
        if self.embedded and self.is_as_proposed:
            if self.container_workloads is False and self.embedded.enabled:
                yield Problem(
                    "containerWorkloads", "follows `embedded.enabled` in the releases that support it"
                )
            if self.ui_extension.changed_keys():
                yield Problem(
                    "uiExtension", "is built into the releases that support `embedded`; take it out"
                )

    def _nic_problems(self) -> Iterator[Problem]:
        """An interface can be in one bond."""
        nodes = self.installer.nodes if self.installer else ()
        earlier: list[tuple[str, UplinkArgs]] = []
        for outer, network in enumerate(self.cluster_networks):
            for index, uplink in enumerate(network.uplinks):
                holders = [(name, other.nics) for name, other in earlier if other.shares_nodes_with(uplink)]
                holders += [(MANAGEMENT, node.interfaces) for node in nodes if not uplink.node_selector]
                for name, nic in sorted(
                    {(name, nic) for name, nics in holders for nic in {*nics} & {*uplink.nics}}
                ):
                    path = f"clusterNetworks[{outer}].uplinks[{index}].nics"
                    yield Problem(path, f"{nic} carries {name} already; give each cluster network its own")
            earlier += [(network.name, uplink) for uplink in network.uplinks]

    def _guest_problems(self) -> Iterator[Problem]:
        for index, _ in repeats(guest.name for guest in self.all_guests):
            if index >= len(self.guests):
                yield Problem(f"adoptedGuests[{index - len(self.guests)}].name", "is listed twice; keep one")
        pools = [
            (index, f"{guest.name}-{pool.name}")
            for index, guest in enumerate(self.guests)
            for pool in guest.pools
        ]
        for index, first in repeats(name for _, name in pools):
            if self.guests[pools[index][0]].name != self.guests[pools[first][0]].name:
                yield Problem(
                    f"guests[{pools[index][0]}].pools",
                    f"Rancher would name two guests' pools {pools[index][1]}; rename one",
                )
        homes = {guest.vm_namespace: guest.name for guest in self.guests}
        for index, workload in enumerate(self.workloads):
            if guest := homes.get(workload.namespace):
                yield Problem(
                    f"workloads[{index}].namespace",
                    f"{workload.namespace} holds the VMs and credentials of guest {guest}; choose another",
                )

    def _pool_problems(self) -> Iterator[Problem]:
        guests = [guest.name for guest in self.guests]
        for index, pool in enumerate(self.ip_pools):
            for name in (name for name in pool.guests if name not in guests):
                yield Problem(
                    f"ipPools[{index}].guests", f"{name} is not in `guests`; {nearest(name, guests)}"
                )
        spans = [(index, each) for index, pool in enumerate(self.ip_pools) for each in pool.ranges]
        for (first, one), (index, other) in combinations(spans, 2):
            if one.overlaps(other):
                yield Problem(
                    f"ipPools[{index}].ranges", f"overlap those of ipPools[{first}]; keep them apart"
                )
        for (first, earlier), (index, pool) in combinations(enumerate(self.ip_pools), 2):
            if pool.priority == earlier.priority and (pool.priority or {*pool.guests} & {*earlier.guests}):
                yield Problem(
                    f"ipPools[{index}].priority",
                    f"Harvester could not choose between this and ipPools[{first}]; give it another",
                )


def fleet_refusal(name: str) -> str:
    return f"Fleet must not deploy to {name}, a Harvester whose own charts it runs; use `workloads`"
