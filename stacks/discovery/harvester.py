"""A Harvester's networks, images and guests."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from metalfleet.components.harvester_mcm import kinds
from metalfleet.components.harvester_mcm.guests.adopted_pools import settings_in
from metalfleet.components.harvester_mcm.guests.args import AdoptedGuestArgs
from metalfleet.components.harvester_mcm.guests.pools import pools_of, size
from metalfleet.components.harvester_mcm.networks.args import (
    DEFAULT_MTU,
    MANAGEMENT,
    ClusterNetworkArgs,
    NetworkArgs,
)
from metalfleet.components.harvester_mcm.networks.lifecycle import NetworkLifecycle
from metalfleet.components.harvester_mcm.networks.objects import network_object, uplink_objects
from metalfleet.components.harvester_mcm.vm_images import ImageArgs, image_object
from metalfleet.components.rancher.kinds import FLEET_DEFAULT
from metalfleet.kube.objects import Object, annotation, dig, label
from metalfleet.stacks.discovery.rancher import id_of
from metalfleet.stacks.discovery.survey import Data, Survey, filled, has_secret_url, name_of, picked

_GUEST = "guestcluster.harvesterhci.io/name"
_LONGEST_NAME = 54


def prerequisites(harvester: Survey) -> Data:
    harvester.leave_all(kinds.IP_POOL, "stays as it is; `ipPools` serves only guests that the stack makes")
    for vm in harvester.api.list(kinds.VM, metadata_only=True):
        if not label(vm, _GUEST):
            harvester.leave(vm, "is no node of a guest, and metalfleet manages no other VM")
    bridges = [*_cluster_networks(harvester)]
    mtus = {each["name"]: each.get("mtu", DEFAULT_MTU) for each in bridges}
    found = {
        "clusterNetworks": bridges,
        "networks": [*_networks(harvester, mtus)],
        "images": [*_images(harvester)],
    }
    return filled(found)


def _cluster_networks(harvester: Survey) -> Iterator[Data]:
    for each in (each for each in harvester.all(kinds.CLUSTER_NETWORK) if name_of(each) != MANAGEMENT):
        name = name_of(each)
        configs = [one for one in harvester.all(kinds.VLAN_CONFIG) if one["spec"]["clusterNetwork"] == name]
        mtus = {dig(one, "spec", "uplink", "linkAttributes", "mtu") or DEFAULT_MTU for one in configs} - {
            DEFAULT_MTU
        }
        network = {"name": name, "adopt": True, "uplinks": [_uplink(one, name) for one in configs]}
        network |= {"mtu": max(mtus)} if mtus else {}
        if harvester.adopts(each, ClusterNetworkArgs, network, uplink_objects):
            yield network


def _uplink(config: Object, network: str) -> Data:
    uplink = config["spec"]["uplink"]
    miimon = dig(uplink, "bondOptions", "miimon", default=-1)
    return filled(
        {
            "name": name_of(config).removeprefix(f"{network}-"),
            "nics": uplink.get("nics"),
            "nodeSelector": config["spec"].get("nodeSelector"),
            "bondMode": dig(uplink, "bondOptions", "mode"),
            "miimon": miimon if miimon >= 0 else None,
        }
    )


def _networks(harvester: Survey, mtus: Mapping[str, int]) -> Iterator[Data]:
    names: set[str] = set()
    for each in harvester.all(kinds.NETWORK):
        config = None
        with suppress(ValueError):
            config = json.loads(dig(each, "spec", "config", default=""))
        if not isinstance(config, dict) or config.get("type") != "bridge":
            harvester.leave(each, "is no VLAN or untagged network")
            continue
        if name_of(each) in names:
            harvester.leave(each, "has the name of a network in another namespace; pools can use it as it is")
            continue
        bridge = str(config.get("bridge")).removesuffix("-br")
        network = picked(each["metadata"], "name namespace")
        network |= {"clusterNetwork": bridge, "vlan": config.get("vlan", 0), "adopt": True}
        args = harvester.valid(each, NetworkArgs, network)
        if args and harvester.matches(
            each, [network_object(args, mtus.get(bridge, DEFAULT_MTU))], NetworkLifecycle
        ):
            names.add(args.name)
            yield network


def _images(harvester: Survey) -> Iterator[Data]:
    names: set[str] = set()
    for each in harvester.all(kinds.IMAGE):
        spec = each["spec"]
        if spec.get("sourceType") != "download" or has_secret_url(spec.get("url")):
            harvester.leave(each, "has no plain URL; pools can use it as it is, by `namespace/name`")
            continue
        name = re.sub("[^a-z0-9]+", "-", spec.get("displayName", "").lower())[:_LONGEST_NAME].strip("-")
        image = {"name": name_of(each) if name in names or not name else name, "id": name_of(each)}
        image |= picked(each["metadata"], "namespace") | picked(spec, "url checksum")
        image |= filled({"storageClass": annotation(each, "harvesterhci.io/storageClassName")})
        if harvester.adopts(each, ImageArgs, image, lambda args: [image_object(args)]):
            names.add(image["name"])
            yield image


def guests_of(harvester: Survey, records: Mapping[str, Object]) -> dict[str, Object]:
    """By its VMs. The cloud credential would tell too, but is a Secret."""
    names = {label(vm, _GUEST) for vm in harvester.api.list(kinds.VM, labels=_GUEST, metadata_only=True)}
    return {name: record for name, record in records.items() if name in names and pools_of(record)}


def adopted_guests(rancher: Survey, guests: Mapping[str, Object], declared: Data) -> Iterator[Data]:
    """:param declared: The images and networks, which pools then name as the stack file does."""
    names = {
        (key, f"{each['namespace']}/{each.get('id', each['name'])}"): each["name"]
        for key in ("image", "network")
        for each in declared.get(f"{key}s", ())
    }
    configs = {name_of(each): each for each in rancher.all(kinds.MACHINE_CONFIG)}
    configs = {name: each for name, each in configs.items() if each["metadata"]["namespace"] == FLEET_DEFAULT}
    for name, record in guests.items():
        pools = {
            key: {field: names.get((field, value), value) for field, value in settings_in(config).items()}
            for key, pool in pools_of(record).items()
            if (config := configs.get(dig(pool, "machineConfigRef", "name")))
        }
        guest = {"name": name, "id": id_of(record), **picked(record["spec"], "kubernetesVersion")}
        guest |= filled(
            {"quantities": {key: size(pool) for key, pool in pools_of(record).items()}, "pools": pools}
        )
        if rancher.valid(record, AdoptedGuestArgs, guest):
            yield guest
