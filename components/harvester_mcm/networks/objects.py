"""The objects of uplinks and VLAN networks."""

import json

from metalfleet.components.harvester_mcm.kinds import CLUSTER_NETWORK, NETWORK, VLAN_CONFIG
from metalfleet.components.harvester_mcm.networks.args import DEFAULT_MTU, ClusterNetworkArgs, NetworkArgs
from metalfleet.kube.objects import (
    Object,
    without_none,
)

ROUTE = "network.harvesterhci.io/route"
IS_READY = "network.harvesterhci.io/ready"
UPLINK_MTU = "network.harvesterhci.io/uplink-mtu"


def uplink_objects(network: ClusterNetworkArgs) -> list[Object]:
    objects = [CLUSTER_NETWORK.new(network.name)]
    for each in network.uplinks:
        uplink = {
            "nics": list(each.nics),
            "bondOptions": without_none({"mode": each.bond_mode, "miimon": each.miimon}),
            "linkAttributes": None if network.mtu == DEFAULT_MTU else {"mtu": network.mtu},
        }
        spec = {
            "clusterNetwork": network.name,
            "nodeSelector": each.node_selector or None,
            "uplink": without_none(uplink),
        }
        objects.append(VLAN_CONFIG.new(f"{network.name}-{each.name}", spec=without_none(spec)))
    return objects


def network_object(network: NetworkArgs, mtu: int) -> Object:
    config = {
        "cniVersion": "0.3.1",
        "name": network.name,
        "type": "bridge",
        "bridge": f"{network.cluster_network}-br",
        "promiscMode": True,
        "vlan": network.vlan,
        "ipam": {},
        # The webhook would write it into the string, and then refuse an update without it.
        "mtu": None if mtu == DEFAULT_MTU else mtu,
    }
    route = {"mode": "manual", **network.route.to_dict()} if network.route else {"mode": "auto"}
    return NETWORK.new(
        network.name,
        network.namespace,
        annotations={ROUTE: json.dumps(route)},
        spec={"config": json.dumps(without_none(config))},
    )
