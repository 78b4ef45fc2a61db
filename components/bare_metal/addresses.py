"""Metal3's share of a stack's address plan."""

from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.common.address_plan import Plan, proxy_in, spans


def plan(args: BareMetalOperatorArgs, cluster: str) -> Plan:
    networking, at = args.ironic.networking, "ironic.networking"
    reached = spans(f"{at}.dhcp", "the provisioning network", *args.dhcp_networks)
    reached += spans("ironic.url", "Ironic's address", args.ironic.url)
    assigned = spans(f"{at}.ipAddress", "Ironic's address", networking.ip_address)
    for each in networking.dhcp.ranges if networking.dhcp else ():
        assigned += spans(f"{at}.dhcp", "Ironic's DHCP range", f"{each.begin}-{each.end}")
    for vip in (networking.keepalived and networking.keepalived.additional_vips) or ():
        assigned += spans(f"{at}.keepalived.additionalVIPs", "Ironic's address", vip.ip_address)
    for host in args.hosts:
        assigned += spans("hosts", f"{host.name}'s BMC", host.bmc.host)
        # A host that is in use may be a node of one of the stack's clusters.
        addresses = reached if host.state == "running" else assigned
        if host.network_data:
            addresses += spans("hosts", f"{host.name}'s address", *host.network_data.addresses)
    proxies = proxy_in("operator.env.NO_PROXY", args.operator.env)
    # Two instances may serve two sites with the same provisioning network.
    return Plan(cluster, reached=reached, assigned=assigned, family="metal3", proxies=proxies)
