"""What an edit does to the load balancer of a cluster on AWS."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.cluster_api.addons import API_PORT
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, Ref, dig

if TYPE_CHECKING:
    pass

INGRESS = "spec.controlPlaneLoadBalancer.ingressRules"


def load_balancer_effects(member: MemberChange) -> Iterator[Consequence]:
    yield from _allowed_ranges(member)
    yield from _ingress_rules(member)


def _ingress(objects: Sequence[Object]) -> list[Object]:
    return [rule for obj in objects for rule in dig(obj, *INGRESS.split("."), default=[])]


def _ingress_rules(member: MemberChange) -> Iterator[Consequence]:
    """Rules that come or go on AWS's load balancer."""
    was, now = ([rule | {"cidrBlocks": None} for rule in _ingress(each)] for each in (member.old, member.new))
    if not (was and member.new) or len(was) == len(now):
        return
    subject, differing = (
        str(Ref.of(member.new[0])),
        [rule for rule in was + now if (rule in was) != (rule in now)],
    )
    if all(
        rule in was and rule.get("natGatewaysIPsSource") and rule["toPort"] == API_PORT for rule in differing
    ):
        yield Consequence(Level.NOTICE, "loses an ingress rule that the provider makes by itself", subject)
    else:
        yield Consequence(
            Level.DISRUPTIVE, "changes who can reach the load balancer, or on which ports", subject
        )


def _allowed_ranges(member: MemberChange) -> Iterator[Consequence]:
    """Those of the load balancer on AWS."""
    was, now = (
        {
            ip_network(block, strict=False)
            for rule in _ingress(objects)
            for block in rule.get("cidrBlocks", ())
        }
        for objects in (member.old, member.new)
    )
    if not (was and member.new) or was == now:
        return
    if all(any(old[0] in new and old[-1] in new for new in now) for old in was):
        yield Consequence(Level.NOTICE, "lets more addresses reach Kubernetes and Rancher", member.key)
    else:
        effect = "whoever is outside the new ranges can no longer reach Kubernetes or Rancher"
        yield Consequence(Level.DISRUPTIVE, effect, member.key)
