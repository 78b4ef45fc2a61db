"""The two operators with a mirror."""

from metalfleet.catalog.sources import Sources
from metalfleet.components.bare_metal.kinds import IRONIC_OPERATOR, OUR_IRONIC
from metalfleet.kube.apply.registry import login_members, mirrored
from metalfleet.kube.objects import Members


def operator_members(members: Members, namespace: str | None, sources: Sources) -> Members:
    """A manifest's members. The Ironic operator's also bring the login for the pod that it starts."""
    served = [OUR_IRONIC.namespace] if namespace == IRONIC_OPERATOR.namespace else []
    return {key: mirrored(objects, sources) for key, objects in members.items()} | login_members(
        sources, *map(str, [namespace, *served])
    )
