"""The Cluster API providers: the operator's objects on the temporary cluster, and Turtles' on the final one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.versions import Versioned
from metalfleet.catalog import versions
from metalfleet.components.self_managed_rancher.kinds import CAPI_PROVIDER
from metalfleet.kube.apply.lifecycle import READY, SetLifecycle, State
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS
from metalfleet.kube.lifecycle import MemberChange, Settings
from metalfleet.kube.objects import (
    NAMESPACE,
    SECRET,
    Kind,
    Members,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    merge,
)

if TYPE_CHECKING:
    from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
    from metalfleet.kube.client.api import Api

OPERATOR_KINDS = {
    type_: Kind("operator.cluster.x-k8s.io/v1alpha2", f"{kind}Provider")
    for type_, kind in {
        "core": "Core",
        "bootstrap": "Bootstrap",
        "controlPlane": "ControlPlane",
        "infrastructure": "Infrastructure",
        "ipam": "IPAM",
    }.items()
}
TURTLES_CORE = CAPI_PROVIDER.ref("cluster-api", "cattle-capi-system")
# Turtles turns these on. A source with other gates could hold objects that the target refuses.
TURTLES_GATES = dict.fromkeys(("CLUSTER_TOPOLOGY", "EXP_CLUSTER_RESOURCE_SET", "EXP_MACHINE_POOL"), "true")
_WANTED = "metalfleet.io/version"
"""Annotation: what was asked for, since Turtles may rewrite `spec.version`."""


class Provider(NamedTuple):
    """Plain data, so that it can be part of a Step's plan."""

    type: str
    name: str
    namespace: str
    version: str
    spec: Object
    variables: Mapping[str, Any]
    preloaded: Mapping[str, Any] = {}
    """With a mirror: the `objects` that go beside it, and the `spec` that points at them."""

    def __str__(self) -> str:
        return f"{self.type} provider {self.name}"

    @property
    def on_operator(self) -> Ref:
        return OPERATOR_KINDS[self.type].ref(self.name, self.namespace)

    @property
    def on_turtles(self) -> Ref:
        name = {"bootstrap": "rke2-bootstrap", "controlPlane": "rke2-control-plane"}.get(self.type, self.name)
        return TURTLES_CORE if self.type == "core" else CAPI_PROVIDER.ref(name, self.namespace)

    def new(self, ref: Ref, **fields: Any) -> Object:
        spec = merge({"version": self.version, **fields}, self.spec)
        return ref.type.new(ref.name, ref.namespace, annotations={_WANTED: self.version}, spec=spec)

    def members(self, *, turtles: bool) -> Members:
        secret = {"name": f"{self.name}-variables", "namespace": self.namespace}
        fields = {"configSecret": secret, **self.preloaded.get("spec", {})}
        obj = (
            self.new(self.on_turtles, **fields, name=self.name, type=self.type)
            if turtles
            else self.new(self.on_operator, **fields)
        )
        variables = SECRET.new(secret["name"], self.namespace, stringData={**TURTLES_GATES, **self.variables})
        return {
            f"Namespace {self.namespace}": [NAMESPACE.new(self.namespace)],
            str(self): [variables, *self.preloaded.get("objects", ()), obj],
        }

    def installed(self, api: "Api") -> Object | None:
        """Its object on either sort of cluster."""
        return api.get(self.on_turtles) or api.get(self.on_operator)


def provider_versions(args: "SelfManagedRancherArgs") -> dict[str, Versioned]:
    infrastructure = args.infrastructure
    defaults = {
        "core": versions.CLUSTER_API,
        "rke2": versions.RKE2_PROVIDER,
        "infrastructure": infrastructure.release.version,
    }
    if infrastructure.ipam:
        defaults["ipam"] = infrastructure.ipam.version
    return {
        key: Versioned(f"providers.{key}.version", getattr(args.providers, key).version, default)
        for key, default in defaults.items()
    }


def providers(args: "SelfManagedRancherArgs") -> list[Provider]:
    """The core provider comes first."""
    infrastructure, chosen = args.infrastructure, provider_versions(args)
    rows = [
        ("core", "core", "cluster-api", "capi-system"),
        ("rke2", "bootstrap", "rke2", "rke2-bootstrap-system"),
        ("rke2", "controlPlane", "rke2", "rke2-control-plane-system"),
        ("infrastructure", "infrastructure", *infrastructure.release[:2]),
        *([("ipam", "ipam", *infrastructure.ipam[:2])] if infrastructure.ipam else []),
    ]
    variables = {"infrastructure": infrastructure.variables()}
    return [
        Provider(
            type_,
            name,
            namespace,
            chosen[key].value,
            getattr(args.providers, key).spec,
            variables.get(key, {}),
        )
        for key, type_, name, namespace in rows
    ]


def members(listed: Iterable[Provider], *, turtles: bool) -> Members:
    return {key: objects for each in listed for key, objects in each.members(turtles=turtles).items()}


class ProviderLifecycle(SetLifecycle):
    awaited = (CAPI_PROVIDER.kind, *(kind.kind for kind in OPERATOR_KINDS.values()))

    def state(self, live: Object) -> State:
        wanted, preflight = (
            annotation(live, _WANTED) or live["spec"].get("version"),
            condition(live, "PreflightCheckPassed"),
        )
        if (pinned := live["spec"].get("version")) != wanted:
            return State(
                "pinned", failed=True, message=f"Turtles allows {pinned}, not {wanted}; name that version"
            )
        current = dig(live, "status", "observedGeneration") == live["metadata"]["generation"]
        if current and preflight.get("status") == "False" and "WaitingFor" not in preflight.get("reason", ""):
            return State("refused", failed=True, message=preflight.get("message", ""))
        if (
            dig(live, "status", "installedVersion") == wanted
            and condition(live, "Ready").get("status") == "True"
        ):
            return READY
        unmet = (each for each in dig(live, "status", "conditions", default=[]) if each["status"] == "False")
        return State(
            "installing", message="; ".join(each["message"] for each in unmet if each.get("message"))
        )


class TurtlesLifecycle(ProviderLifecycle):
    rules = {
        "*": {DELETED: HARMLESS},
        CAPI_PROVIDER.kind: {f"spec.version spec.fetchConfig.* metadata.annotations.{_WANTED}": ASSESSED},
        "ConfigMap Secret": {"data.* binaryData.*": ASSESSED},
    }

    def keeps(self, live: Object) -> bool:
        """They go with the cluster. Until then it needs them."""
        return True

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(CAPI_PROVIDER)
        if not (old and new):
            return
        # What is installed counts, so that an upgrade that failed can be taken back but not leapt over.
        was, now = (
            dig(live, "status", "installedVersion") or old["spec"]["version"],
            new["spec"]["version"],
        )
        if was != now:
            yield Consequence(
                Level.IRREVERSIBLE,
                f"restarts to go from {was} to {now}; machines keep running",
                change.key,
            )
        elif old != new or change.secret_changed:
            yield Consequence(Level.DISRUPTIVE, "restarts; machines keep running", change.key)


def turtles_is_running(api: "Api", params: Settings) -> None:
    """Rancher installs Turtles, and Turtles the core provider, some time after Rancher is ready."""
    if condition(api.get(TURTLES_CORE), "Ready").get("status") != "True":
        raise Pending(f"{TURTLES_CORE} is not ready; see the pods in cattle-turtles-system")
