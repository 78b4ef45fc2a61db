"""Rancher's controllers for login providers, projects, global roles and bindings."""

from metalfleet.kube.objects import NAMESPACE, Object, Ref, annotation, condition, dig
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems import rancher_kinds as kinds

_BINDINGS = (kinds.GLOBAL_BINDING, kinds.CLUSTER_BINDING, kinds.PROJECT_BINDING)
_CLEANUP = "management.cattle.io/auth-provider-cleanup"
_ESSENTIAL = ("apiVersion", "kind", "metadata", "type", "enabled")


def watch_provider(sim: Simulator, config: Object) -> None:
    """A provider that is turned off while unlocked loses its settings, users and bindings."""
    name, lock, enabled = config["metadata"]["name"], annotation(config, _CLEANUP), config.get("enabled")
    changes: Object = {}
    if not enabled and lock == "unlocked":
        for obj in (obj for kind in (kinds.USER, *_BINDINGS) for obj in sim.api.list(kind)):
            principals = [
                obj.get("userPrincipalName"),
                obj.get("groupPrincipalName"),
                *obj.get("principalIds", ()),
            ]
            if any(str(each).startswith(f"{name}_") for each in principals):
                sim.api.delete(Ref.of(obj))
        sim.cluster.record(f"AuthConfig/{name}", "cleaned up")
        changes = {key: None for key in config if key not in _ESSENTIAL}
    elif lock and not (enabled and lock == "rancher-locked"):
        return
    annotations = {_CLEANUP: "unlocked" if enabled else "rancher-locked"}
    metadata = {"annotations": annotations, "resourceVersion": config["metadata"]["resourceVersion"]}
    sim.patch(config, {**changes, "metadata": metadata})


def _backing_namespace(project: Object) -> str:
    default = f"{project['metadata']['namespace']}-{project['metadata']['name']}"
    return str(dig(project, "status", "backingNamespace", default=default))


def back_project(sim: Simulator, project: Object) -> None:
    if not condition(project, "BackingNamespaceCreated") and not sim.fault(project):
        name = _backing_namespace(project)
        sim.apply(NAMESPACE.new(name))
        conditions = [{"type": "BackingNamespaceCreated", "status": "True"}]
        sim.patch(project, {"status": {"backingNamespace": name, "conditions": conditions}})


def remove_project(sim: Simulator, project: Object) -> None:
    """Its bindings go. On Rancher's own cluster, so do the namespaces that were made through Rancher."""
    for binding in sim.api.list(kinds.PROJECT_BINDING, _backing_namespace(project)):
        sim.api.delete(Ref.of(binding))
    id_ = f"{project['metadata']['namespace']}:{project['metadata']['name']}"
    for namespace in sim.api.list(NAMESPACE, metadata_only=True):
        if annotation(namespace, kinds.PROJECT_ID) == id_ and annotation(
            namespace, "field.cattle.io/creatorId"
        ):
            sim.api.delete(Ref.of(namespace))


def complete_binding(sim: Simulator, binding: Object) -> None:
    sim.set_status(binding, summary="Error" if sim.fault(binding) else "Completed")


def complete_role(sim: Simulator, role: Object) -> None:
    sim.set_status(role, summary="Completed", observedGeneration=role["metadata"]["generation"])


SYSTEM = System(
    controllers={
        kinds.AUTH_CONFIG: watch_provider,
        kinds.PROJECT: back_project,
        kinds.GLOBAL_BINDING: complete_binding,
        kinds.CLUSTER_BINDING: complete_binding,
        kinds.GLOBAL_ROLE: complete_role,
    },
    on_delete={kinds.PROJECT: remove_project},
)
