"""Reads the versions that are built into a cluster's machines from its objects, for a stack that lost its state."""

import json
import re
from typing import TYPE_CHECKING

from metalfleet.components.cluster_api import kinds
from metalfleet.kube.objects import Kind, Object, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_IN_TEXT = {
    "infrastructure.endpoint.kubeVipVersion": r"/kube-vip:([-\w.+]+)",
    "infrastructure.cloudControllerChartVersion": r"chart: aws-cloud-controller-manager.*?version: '?([-\w.+]+)",
    "infrastructure.machine.image": r"(kindest/node:[-\w.@:]+)",
}
_DOCKER_TEMPLATE = Kind(f"{kinds.INFRASTRUCTURE}/v1beta2", "DockerMachineTemplate")


def versions_in(control_plane: Object, template: Object | None) -> dict[str, str]:
    """By setting."""
    text = json.dumps([control_plane["spec"], dig(template, "spec")])
    found = {setting: match[1] for setting, form in _IN_TEXT.items() if (match := re.search(form, text))}
    return found | {"kubernetesVersion": control_plane["spec"]["version"]}


def built_versions(api: "Api", name: str, namespace: str) -> dict[str, str]:
    """Empty if the manager has no such cluster."""
    named = dig(api.get(kinds.CLUSTER.ref(name, namespace)), "spec", "controlPlaneRef", "name")
    if not (control_plane := named and api.get(kinds.CONTROL_PLANE.ref(named, namespace))):
        return {}
    used = dig(control_plane, "spec", "machineTemplate", "spec", "infrastructureRef", default={})
    is_docker = used.get("kind") == _DOCKER_TEMPLATE.kind
    return versions_in(
        control_plane, api.get(_DOCKER_TEMPLATE.ref(used["name"], namespace)) if is_docker else None
    )
