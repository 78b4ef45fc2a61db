"""The Cluster API providers: the operator's objects on the temporary cluster, and Turtles' on a manager."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.errors import Failure
from metalfleet.base.versions import Versioned, numbers
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.kinds import CAPI_PROVIDER
from metalfleet.components.rancher.kinds import setting
from metalfleet.kube.apply.lifecycle import READY, Apply, SetLifecycle, State, rollout
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS
from metalfleet.kube.lifecycle import MemberChange, Settings
from metalfleet.kube.objects import (
    CONFIG_MAP,
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    Kind,
    Members,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    label,
    merge,
)

if TYPE_CHECKING:
    from metalfleet.components.cluster_api.args import Rke2ClusterArgs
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
WITH_RANCHER = "metalfleet.io/rancher"
"""Annotation on the core provider. Each upgrade of Turtles makes that object anew, so it has to be patched again."""
_APPLIED = "operator.cluster.x-k8s.io/applied-spec-hash"
"""Annotation: the operator writes it once it has installed from the spec, the Secret and the ConfigMap."""
_TURTLES = "cattle-turtles-system"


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


def provider_versions(args: "Rke2ClusterArgs") -> dict[str, Versioned]:
    """By key of `providers`. Only a cluster that manages itself has a say in the core provider."""
    infrastructure = args.infrastructure
    defaults = {
        "core": args.manages_itself and versions.CLUSTER_API,
        "rke2": versions.RKE2_PROVIDER,
        "infrastructure": infrastructure.release.version,
        "ipam": infrastructure.ipam and infrastructure.ipam.version,
    }
    return {
        key: Versioned(f"providers.{key}.version", getattr(args.providers, key).version, default)
        for key, default in defaults.items()
        if default
    }


def key_of(provider: Provider) -> str:
    """Its key in `providers`."""
    return "rke2" if provider.name == "rke2" else provider.type


def providers(args: "Rke2ClusterArgs") -> list[Provider]:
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
        if key in chosen
    ]


def version_refusals(setting: str, applied: str, wanted: str, live: Object | None) -> Iterator[Consequence]:
    current = dig(live, "status", "installedVersion", default=applied)
    # The operator goes back within a minor version, and somebody may have installed a later patch by hand.
    if numbers(current)[:2] != numbers(wanted)[:2] or current == applied:
        yield from Versioned(setting, wanted, wanted, one_minor=True).refusals(current)


def members(listed: Iterable[Provider], *, turtles: bool) -> Members:
    return {key: objects for each in listed for key, objects in each.members(turtles=turtles).items()}


class ProviderLifecycle(SetLifecycle):
    awaited = (CAPI_PROVIDER.kind, *(kind.kind for kind in OPERATOR_KINDS.values()))

    def write(self, change: MemberChange, apply: Apply) -> None:
        declared = {Ref.of(obj) for obj in change.new}
        for ref in change.live.keys() - declared:
            if ref.kind == CONFIG_MAP.kind:
                # Another version's. The operator stops while two match the selector.
                self.api.delete(ref)
        found = [change.live.get(Ref.of(obj)) for obj in change.new]
        written = [apply(obj, live) for obj, live in zip(change.new, found, strict=True)]
        # Generations miss a new Secret or ConfigMap, and Turtles reports one that it has put off. So the
        # operator's mark is taken off for it to write again.
        is_stale = _is_edited(change) or _sources(filter(None, found)) != _sources(written)
        if is_stale and (provider := Ref.of(change.new[-1])).kind in self.awaited:
            self.api.patch(provider, {"metadata": {"annotations": {_APPLIED: None}}})

    def state(self, live: Object) -> State:
        wanted = annotation(live, _WANTED) or live["spec"].get("version")
        if (pinned := live["spec"].get("version")) != wanted:
            return State(
                "pinned", failed=True, message=f"Turtles allows {pinned}, not {wanted}; name that version"
            )
        status, generation = live.get("status", {}), live["metadata"]["generation"]
        # A failure leaves the status's `observedGeneration` alone, so it is dated by its condition.
        unmet = {
            each["type"]: each
            for each in status.get("conditions", ())
            if each["status"] == "False" and each.get("observedGeneration", generation) == generation
        }
        preflight = unmet.get("PreflightCheckPassed")
        # No other condition counts against it: Turtles has one for a newer version, and old failures stay.
        acted = (
            status.get("observedGeneration") == generation and annotation(live, _APPLIED) and not preflight
        )
        if acted and status.get("installedVersion") == wanted and is_available(live):
            # `Ready` mirrors the Deployment's `Available`, which the old pod keeps up.
            return next((each for each in map(rollout, controllers(self.api, live)) if not each.done), READY)
        message = "; ".join(each["message"] for each in unmet.values() if each.get("message"))
        no_such_version = dig(unmet, "ProviderInstalled", "reason") == "CAPIVersionIncompatibility"
        if no_such_version or (preflight and "WaitingFor" not in preflight.get("reason", "")):
            return State("refused", failed=True, message=message)
        return State("installing", message=message)


def _sources(objects: Iterable[Object]) -> list[object]:
    """What the operator installs a provider from."""
    return [[obj.get(key) for key in ("spec", "data", "binaryData")] for obj in objects]


def _is_edited(change: MemberChange) -> bool:
    return change.secret_changed or bool(change.old and _sources(change.old) != _sources(change.new))


def is_available(provider: Object | None) -> bool:
    """The operator writes `Ready` only when it flips, so its `observedGeneration` stays behind after an edit."""
    return condition(provider, "Ready").get("status") == "True"


def controllers(api: "Api", provider: Object) -> list[Object]:
    return api.list(DEPLOYMENT, provider["metadata"]["namespace"], labels="cluster.x-k8s.io/provider")


class TurtlesLifecycle(ProviderLifecycle):
    rules = {
        "*": {DELETED: HARMLESS},
        CAPI_PROVIDER.kind: {
            "spec.version spec.fetchConfig.* metadata.annotations.metalfleet.io/*": ASSESSED
        },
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
        noted, rancher = (annotation(each, WITH_RANCHER) for each in (old, new))
        if was != now:
            yield Consequence(
                Level.IRREVERSIBLE,
                f"restarts to go from {was} to {now}; machines keep running",
                change.key,
            )
        elif _is_edited(change) or (noted and noted != rancher):
            yield Consequence(Level.DISRUPTIVE, "restarts; machines keep running", change.key)
        elif noted != rancher:
            yield Consequence(Level.NOTICE, "gets an annotation with Rancher's version", change.key)


class Turtles(Settings):
    core: str = ""
    """The version of the core provider that the stack runs; empty for any."""


def turtles_is_running(api: "Api", params: Turtles) -> None:
    """Rancher installs or upgrades Turtles, and Turtles the core provider, some time after Rancher is ready."""
    wanted, records = setting(api, "rancher-turtles-version"), history(api, _TURTLES, "rancher-turtles")
    # Helm marks it deployed only after its hook has made the core provider anew.
    deployed = [each for each in records[-1:] if each.status == "deployed"]
    if not any(wanted in ("", dig(each.content(), "chart", "metadata", "version")) for each in deployed):
        raise Pending(f"Rancher has not installed Turtles {wanted} yet; see the pods in {_TURTLES}")
    selector = "managed-by.turtles.cattle.io=true,provider.cluster.x-k8s.io/type=core"
    bundled = api.list(CONFIG_MAP, TURTLES_CORE.namespace, labels=selector, metadata_only=True)
    held = [label(each, "provider.cluster.x-k8s.io/version") for each in bundled]
    if held and params.core not in ("", *held):
        raise Failure(
            f"providers.core.version: this Rancher's Turtles has only {held[0]}, not {params.core}; set that"
        )
    if not is_available(api.get(TURTLES_CORE)):
        raise Pending(f"{TURTLES_CORE} is not ready; see the pods in {_TURTLES}")
