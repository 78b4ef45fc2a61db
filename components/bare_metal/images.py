"""The two operators with a mirror."""

from metalfleet.catalog.sources import Sources
from metalfleet.components.bare_metal.kinds import IRONIC_OPERATOR, OUR_IRONIC
from metalfleet.kube.apply.registry import login_members, mirrored
from metalfleet.kube.objects import Members, Ref


def operator_members(members: Members, namespace: str | None, sources: Sources) -> Members:
    """A manifest's members. The Ironic operator's also bring the login for the pod that it starts."""
    served = [OUR_IRONIC.namespace] if namespace == IRONIC_OPERATOR.namespace else []
    # A set writes as one manager, so a bare copy of the manifest's Namespace would take its labels off.
    declared = {Ref.of(obj): obj for objects in members.values() for obj in objects}
    logins = {
        key: [declared.get(Ref.of(obj), obj) for obj in objects]
        for key, objects in login_members(sources, *map(str, [namespace, *served])).items()
    }
    return {key: mirrored(objects, sources) for key, objects in members.items()} | logins
