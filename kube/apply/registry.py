"""Points pods at the mirror, and gives them its login."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from metalfleet.catalog.sources import Sources
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.objects import (
    DAEMON_SET,
    DEPLOYMENT,
    NAMESPACE,
    POD,
    SECRET,
    STATEFUL_SET,
    Members,
    Object,
    dig,
)

PULL_SECRET = "metalfleet-registry"
_TEMPLATE = ("spec", "template", "spec")
_POD_SPEC = {
    POD.kind: ("spec",),
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
    **dict.fromkeys((DEPLOYMENT.kind, STATEFUL_SET.kind, DAEMON_SET.kind, "ReplicaSet", "Job"), _TEMPLATE),
}


def has_login(sources: Sources) -> bool:
    return bool(sources.registry and sources.registry.password)


def pull_secrets(sources: Sources, name: str = PULL_SECRET) -> dict[str, Any]:
    """The field of a pod, and of most charts. Empty without a login."""
    return {"imagePullSecrets": [{"name": name}]} if has_login(sources) else {}


def login_objects(sources: Sources, namespace: str, name: str = PULL_SECRET) -> list[Object]:
    """The Secret that `pull_secrets` names, if there is one."""
    if not (sources.registry and sources.registry.password):
        return []
    data = {".dockerconfigjson": sources.registry.docker_config()}
    return [SECRET.new(name, namespace, type="kubernetes.io/dockerconfigjson", stringData=data)]


def login_members(sources: Sources, *namespaces: str) -> Members:
    """For a set that brings the Secret itself."""
    return {
        f"registry login in {namespace}": [NAMESPACE.new(namespace), *secrets]
        for namespace in namespaces
        if (secrets := login_objects(sources, namespace))
    }


def pod_spec(obj: Object) -> Any:
    return dig(obj, *_POD_SPEC[obj["kind"]]) if obj["kind"] in _POD_SPEC else None


def mirrored(objects: Sequence[Object], sources: Sources, *, login: bool = True) -> list[Object]:
    """The objects, with every container's image in the mirror.

    :param login: False where the nodes have the login themselves.
    """
    result = [deepcopy(obj) if sources.registry and pod_spec(obj) else obj for obj in objects]
    for pod in filter(None, map(pod_spec, result)) if sources.registry else ():
        for container in (*(pod.get("initContainers") or ()), *(pod.get("containers") or ())):
            if isinstance(container, dict) and isinstance(container.get("image"), str):
                container["image"] = sources.image(container["image"])
        if login and has_login(sources):
            pod["imagePullSecrets"] = [*(pod.get("imagePullSecrets") or ()), {"name": PULL_SECRET}]
    return result


class PullSecretLifecycle(SetLifecycle):
    rules = {SECRET.kind: {f"data.* {DELETED}": HARMLESS}}

    def keeps(self, live: Object) -> bool:
        """What stays on the cluster must still be able to start."""
        if live["kind"] != SECRET.kind:
            return True
        name, namespace = live["metadata"]["name"], live["metadata"]["namespace"]
        return any(
            {"name": name} in dig(each, *_TEMPLATE, "imagePullSecrets", default=())
            for kind in (DEPLOYMENT, STATEFUL_SET, DAEMON_SET)
            for each in self.api.list(kind, namespace)
        )
