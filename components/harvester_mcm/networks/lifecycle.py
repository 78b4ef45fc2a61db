"""What an edit does to an uplink or a VLAN network, and the edits that Harvester's webhook would refuse."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.components.harvester_mcm.kinds import CLUSTER_NETWORK, NETWORK, VLAN_CONFIG, VLAN_STATUS
from metalfleet.components.harvester_mcm.networks.args import DEFAULT_MTU
from metalfleet.components.harvester_mcm.networks.objects import IS_READY, ROUTE, UPLINK_MTU
from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle, address, vms_by_network
from metalfleet.kube.apply.lifecycle import READY, Apply, State
from metalfleet.kube.apply.ownership import is_adopted
from metalfleet.kube.client.polling import until_gone
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, Rule
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import (
    NODE,
    Members,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    is_true,
    label,
    merge,
)

_WITNESS = "node-role.harvesterhci.io/witness"


def _config(network: Object | None) -> dict[str, Any]:
    return dict(json.loads(dig(network, "spec", "config") or "{}"))


def _cluster_network(network: Object) -> str:
    return str(_config(network).get("bridge", "")).removesuffix("-br")


def _running(vms: Sequence[Object]) -> list[str]:
    return [address(vm) for vm in vms if dig(vm, "status", "created")]


class _Attached(HarvesterLifecycle):
    @cached_property
    def vms(self) -> Members:
        return vms_by_network(self.api) if self.online else {}


class UplinkLifecycle(_Attached):
    is_detailed = True
    rules = {"*": {f"spec.nodeSelector.* spec.uplink.* {DELETED} {DROPPED}": ASSESSED}}
    awaited = (CLUSTER_NETWORK.kind, VLAN_CONFIG.kind)
    stale_denials = (
        "none-existing cluster network",
        "overlaps with other vlanconfigs",
        "is different with another vlanconfig",
        "are still existing",
    )

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        name = (change.new or change.old)[0]["metadata"]["name"]
        networks = [
            address(each)
            for each in (self.api.list(NETWORK) if self.online else ())
            if _cluster_network(each) == name
        ]
        if not change.new and networks:
            yield refusal(
                change.key, f"carries {abbreviate(networks)}; remove those first, with an `up` of their own"
            )
        wanted = {Ref.of(obj): obj for obj in change.new}
        for ref in (
            ref for ref in wanted if dig(wanted[ref], "spec", "uplink", "bondOptions", "miimon") == 0
        ):
            # Its controller drops the zero when it adds a finalizer, and the default then applies.
            yield refusal(str(ref), "Harvester turns `miimon: 0` into its default of 100; leave it out")
        for ref, was in ({Ref.of(obj): obj for obj in change.old} | change.live).items():
            if ref.type != VLAN_CONFIG or (ref in wanted and _wiring(wanted[ref]) == _wiring(was)):
                continue
            if vms := _running([vm for network in networks for vm in self.vms.get(network, ())]):
                yield refusal(
                    str(ref), f"cannot change under {abbreviate(vms, 3)}; stop the VMs on {name} first"
                )
            effect = "takes the uplink down on its hosts" + " and sets it up anew" * (ref in wanted)
            yield Consequence(Level.DISRUPTIVE, effect, str(ref))

    def write(self, change: MemberChange, apply: Apply) -> None:
        """The webhook allows a node one uplink, and a cluster network one MTU, so what would clash goes first."""
        wanted = {Ref.of(obj): obj for obj in change.new}
        uplinks = {ref: live for ref, live in change.live.items() if ref.type == VLAN_CONFIG}
        clashing = [
            ref
            for ref, live in uplinks.items()
            if self.owner.same_stack(live) and not is_adopted(live)
            if ref not in wanted or (len(uplinks) > 1 and _mtu(wanted[ref]) != _mtu(live))
        ]
        for ref in clashing:
            self.api.delete(ref)
            del change.live[ref]
        until_gone(self.api, clashing, self.settings.timeout)
        super().write(change, apply)

    def state(self, live: Object) -> State:
        if live["kind"] == CLUSTER_NETWORK.kind:
            broken = self._broken("clusterNetwork", live)
            return (
                READY
                if is_true(live, "ready")
                else broken or State("waiting for a node that an uplink selects")
            )
        # The cluster network is ready as soon as one node is, which would hide a wrong name on the others.
        return self._broken("vlanConfig", live) or self._unreached(live) or READY

    def _unreached(self, config: Object) -> State | None:
        """Each node that it selects reports on it, unless that is a witness or is down."""
        selector = [*map("=".join, dig(config, "spec", "nodeSelector", default={}).items()), f"!{_WITNESS}"]
        nodes = {
            node["metadata"]["name"]
            for node in self.api.list(NODE, labels=",".join(selector))
            if condition(node, "Ready").get("status", "True") == "True"
        }
        for each in self.api.list(VLAN_STATUS):
            if dig(each, "status", "vlanConfig") == config["metadata"]["name"]:
                nodes.discard(each["status"]["node"])
        return State("setting up", message=f"waiting for {abbreviate(sorted(nodes))}") if nodes else None

    def _broken(self, field: str, live: Object) -> State | None:
        for each in self.api.list(VLAN_STATUS):
            if dig(each, "status", field) == live["metadata"]["name"] and not is_true(each, "ready"):
                message = condition(each, "ready").get("message", "")
                return State(
                    "setting up", failed=bool(message), message=f"{each['status']['node']}: {message}"
                )
        return None


def _mtu(config: Object) -> int:
    return int(dig(config, "spec", "uplink", "linkAttributes", "mtu") or DEFAULT_MTU)


def _wiring(config: Object) -> list[Any]:
    uplink = dig(config, "spec", "uplink")
    return [
        dig(config, "spec", "nodeSelector", default={}),
        dig(uplink, "nics"),
        dig(uplink, "bondOptions", "mode", default="active-backup"),
        dig(uplink, "bondOptions", "miimon") or -1,
        _mtu(config),
    ]


class NetworkLifecycle(_Attached):
    rules = {
        NETWORK.kind: {
            "spec.config": ASSESSED,
            f"metadata.annotations.{ROUTE}": Rule(
                Level.NOTICE, "`route` counts only at creation; edit it in Harvester"
            ),
            DELETED: Rule(Level.DISRUPTIVE, "deletes the network"),
        }
    }
    awaited = (NETWORK.kind,)
    stale_denials = ("none-existing cluster network", "not found", "does not match cluster network MTU")
    # Controllers rewrite the route: https://github.com/harvester/harvester/issues/2261
    created_only = {NETWORK.kind: [("metadata", "annotations", ROUTE)]}

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(NETWORK)
        was = live or old
        vms = self.vms.get(address(was), []) if was else []
        if new is None:
            if vms:
                users = abbreviate([address(vm) for vm in vms], 3)
                yield refusal(
                    change.key, f"is used by {users}; remove or move those first, with an `up` of their own"
                )
        elif was and _cluster_network(was) != _cluster_network(new):
            yield refusal(change.key, f"cannot leave {_cluster_network(was)}; add a network of another name")
        elif was and _config(was).get("vlan", 0) != _config(new)["vlan"]:
            if running := _running(vms):
                yield refusal(
                    change.key, f"cannot change VLAN under {abbreviate(running, 3)}; stop its VMs first"
                )
            yield Consequence(Level.DISRUPTIVE, "moves the network's VMs to another VLAN", change.key)

    def desired(self, obj: Object, live: Object | None) -> Object:
        """The MTU of a cluster network that is not ours, `mgmt` for one, is known only to the cluster."""
        config = _config(obj)
        mtu = annotation(self.api.get(CLUSTER_NETWORK.ref(_cluster_network(obj))), UPLINK_MTU)
        if "mtu" not in config and int(mtu or 0) not in (0, DEFAULT_MTU):
            config["mtu"] = int(mtu)
        # Harvester may have written the same map with other spacing.
        text = dig(live, "spec", "config") if live and _config(live) == config else json.dumps(config)
        return merge(obj, {"spec": {"config": text}})

    def state(self, live: Object) -> State:
        if label(live, IS_READY) == "true":
            return READY
        if self.api.get(CLUSTER_NETWORK.ref(_cluster_network(live))) is None:
            return State(
                "failed", failed=True, message=f"there is no cluster network {_cluster_network(live)}"
            )
        return State("waiting for its cluster network")
