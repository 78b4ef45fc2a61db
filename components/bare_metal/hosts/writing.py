"""What is sent for a declared host, given the one on the cluster."""

from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.marks import consumer, in_maintenance, spec, stays_detached
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.objects import Object, annotation, without_none


def as_written(host: Object, live: Object) -> Object:
    theirs = [*marks.CLAIMED_FIELDS] if consumer(live) else []
    if stays_detached(host) or not annotation(host, marks.POWER):
        theirs.append("online")
    has_system = phase(live) == "provisioned" or (spec(live, "image") and phase(live) != "available")
    if spec(host, "externallyProvisioned") and has_system:
        # The operator turns this on only for an idle host. A provisioned one is kept as it is.
        theirs += ["externallyProvisioned", "image", "userData"]
    wanted = host["spec"] | {
        field: spec(live, field) for field in theirs if field in host["spec"] or marks.is_ours(live, field)
    }
    if not wanted["online"]:
        # Upstream refuses the pair, and a host that is off stays off until the settings say otherwise.
        wanted.pop("disablePowerOff", None)
    host = host | {"spec": without_none(wanted)}
    if in_maintenance(host):
        return host | {"metadata": host["metadata"] | {"annotations": _holds(host, live)}}
    if stays_detached(host) and not stays_detached(live) and (consumer(live) or is_on_offer(live)):
        held_back = (marks.DETACHED, marks.DETACHED_BY_US)
        others = {
            key: value for key, value in host["metadata"]["annotations"].items() if key not in held_back
        }
        host["metadata"] = host["metadata"] | {"annotations": others}
    return host


def _holds(host: Object, live: Object) -> dict[str, str]:
    """The annotations of a host in maintenance. A hold of somebody else's stays theirs, and so outlasts it."""
    written = dict(host["metadata"]["annotations"])
    if annotation(live, marks.DETACHED) != marks.FORCE and not marks.needs_force(live):
        written[marks.DETACHED] = ""
    if consumer(live):
        written[marks.DETACHED_BY_US] = marks.FOR_MAINTENANCE
    theirs = [marks.DETACHED, marks.DETACHED_BY_US] if marks.is_detached_by_others(live) else []
    theirs += [key for key in marks.UNCLAIMABLE if annotation(live, key) not in (None, written[key])]
    return {key: value for key, value in written.items() if key not in theirs}


def is_on_offer(live: Object) -> bool:
    """Detached now, it would stay `available`, and Cluster API does not look at `detached`."""
    return phase(live) == "available" and not (consumer(live) or marks.is_detached_by_others(live))
