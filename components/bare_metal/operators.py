"""The release manifests of the two operators, with our settings worked in."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from metalfleet.base.computed import derived
from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.catalog.artifacts import Manifest
from metalfleet.catalog.sources import Sources
from metalfleet.components.bare_metal import images
from metalfleet.components.bare_metal.ironic.images import agent_environment
from metalfleet.components.bare_metal.ironic.restarts import RESTARTS, stamped
from metalfleet.components.bare_metal.kinds import (
    IRONIC_OPERATOR,
    IRONIC_OPERATOR_CONFIG,
    OPERATOR,
    OPERATOR_CONFIG,
    OUR_IRONIC,
)
from metalfleet.components.bare_metal.lifecycle import UNINSTALLED
from metalfleet.components.common.metal3 import CLUSTERCTL, MOVE, MOVE_HIERARCHY
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import (
    CRD,
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    Members,
    Object,
    Ref,
    annotation,
    dig,
    merge,
    without_none,
)

if TYPE_CHECKING:
    from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
    from metalfleet.components.bare_metal.ironic.args import IronicArgs


_CRD_LABELS = {
    "baremetalhosts.metal3.io": {CLUSTERCTL: "", MOVE: "", MOVE_HIERARCHY: ""},
    "hardwaredata.metal3.io": {CLUSTERCTL: "", MOVE: ""},
}
_LOGIN = SECRET.ref("ironic-credentials", OPERATOR.namespace)
_CA = SECRET.ref("ironic-cacert", OPERATOR.namespace)
_SETTINGS = "metalfleet.io/settings"
_DISK = {"requests": {"ephemeral-storage": "16Mi"}, "limits": {"ephemeral-storage": "1Gi"}}
"""Before 0.14 the operator leaves a file behind whenever it looks at a host. At this limit it gets a new pod."""
_MOUNTS = {_LOGIN: "/opt/metal3/auth/ironic", _CA: "/opt/metal3/certs/ca"}


def operator_environment(args: "BareMetalOperatorArgs") -> dict[str, str]:
    """The operator's settings, apart from how it finds Ironic."""
    operator = args.operator
    urls = {
        "DEPLOY_KERNEL_URL": operator.deploy_kernel_url,
        "DEPLOY_RAMDISK_URL": operator.deploy_ramdisk_url,
    }
    return without_none(urls) | operator.env


def bare_metal_operator(args: "BareMetalOperatorArgs", sources: Sources) -> Members:
    operator, ironic = args.operator, args.ironic
    manifest = artifacts.BARE_METAL_OPERATOR.at(operator.version, operator.manifest)
    objects = sources.manifest(manifest)
    if args.mode == "developer":
        # With no pod behind it, the operator's webhook would refuse every host.
        return {str(Ref.of(obj)): [obj] for obj in objects if obj["kind"] == CRD.kind}
    for obj in objects if args.mode == "pivot" else ():
        if labels := _CRD_LABELS.get(obj["metadata"]["name"]):
            obj["metadata"] = merge(obj["metadata"], {"labels": labels})
    finding = {"IRONIC_NAME": OUR_IRONIC.name, "IRONIC_NAMESPACE": OUR_IRONIC.namespace}
    mounted = {}
    if args.mode == "external":
        finding = {"IRONIC_ENDPOINT": ironic.url}
        mounted = {_LOGIN: ironic.to_dict("username", "password"), _CA: without_none({"tls.crt": ironic.ca})}
    members = _configured(
        manifest,
        objects,
        (OPERATOR, OPERATOR_CONFIG),
        finding | operator_environment(args),
        without_none({"image": operator.image, "imagePullPolicy": operator.image_pull_policy}),
        operator.pod_spec,
        {ref: data for ref, data in mounted.items() if data},
    )
    return images.operator_members(members, OPERATOR.namespace, sources)


def ironic_operator(ironic: "IronicArgs", sources: Sources) -> Members:
    operator = ironic.operator
    manifest = artifacts.IRONIC_OPERATOR.at(operator.version, operator.manifest)
    environment = without_none({"IPA_BASEURI": operator.agent_base_url}) | operator.env
    environment |= agent_environment(ironic, sources)
    gates = [
        *["HighAvailability=true"] * ironic.high_availability,
        *["Overrides=true"] * bool(ironic.agent_images or "overrides" in ironic.spec),
        *filter(None, [environment.get("FEATURE_GATES")]),
    ]
    members = _configured(
        manifest,
        sources.manifest(manifest),
        (IRONIC_OPERATOR, IRONIC_OPERATOR_CONFIG),
        environment | ({"FEATURE_GATES": ",".join(gates)} if gates else {}),
        without_none({"image": operator.image}),
        operator.pod_spec,
        {},
    )
    return images.operator_members(members, IRONIC_OPERATOR.namespace, sources)


def _configured(
    manifest: Manifest,
    objects: Sequence[Object],
    refs: tuple[Ref, Ref],
    environment: Mapping[str, Any],
    container_fields: Object,
    pod_fields: Object,
    secrets: Mapping[Ref, Object],
) -> Members:
    """The manifest's objects. The Deployment and what it reads are one member, so they change together."""
    by_ref = {Ref.of(obj): obj for obj in objects}
    deployment, config = refs
    # Upstream's ConfigMap holds a lab's addresses, so none of it is kept.
    read = [config.type.new(config.name, config.namespace, data=environment or None)]
    read += [SECRET.new(ref.name, ref.namespace, stringData=data) for ref, data in secrets.items()]
    if not objects:
        # Offline, our own part of the Deployment still shows in `render`, and an edit to it in a review.
        outline = {"template": {"spec": {"containers": [{"name": "manager"}]}}}
        note = {"metalfleet.io/laid-over": f"{manifest.name} {manifest.version}"}
        outlined = DEPLOYMENT.new(deployment.name, deployment.namespace, annotations=note, spec=outline)
        by_ref = {config: read[0], deployment: outlined}
    if missing := [str(ref) for ref in refs if ref not in by_ref]:
        raise Failure(f"{manifest.name} {manifest.version} has no {missing[0]}; use a release manifest")
    del by_ref[config]
    # Upstream's `config/default` lacks the namespace that its release adds.
    by_ref.setdefault(NAMESPACE.ref(str(deployment.namespace)), NAMESPACE.new(deployment.namespace))
    template = by_ref[deployment]["spec"]["template"]
    container = template["spec"]["containers"][0]
    container |= container_fields
    for ref in secrets:
        mount = {"name": ref.name, "mountPath": _MOUNTS[ref], "readOnly": True}
        container.setdefault("volumeMounts", []).append(mount)
        template["spec"].setdefault("volumes", []).append(
            {"name": ref.name, "secret": {"secretName": ref.name}}
        )
    # The environment is read only at start.
    digest = derived(_digest, environment)
    template |= merge(template, {"metadata": {"annotations": {_SETTINGS: digest}}, "spec": pod_fields})
    return {str(ref): [*read, obj] if ref == deployment else [obj] for ref, obj in by_ref.items()}


def _digest(environment: Object) -> str:
    return hashlib.sha256(json.dumps(environment, sort_keys=True).encode()).hexdigest()[:16]


_FOLLOWS = Rule(Level.NOTICE, "follows the operator's release manifest")


class OperatorLifecycle(SetLifecycle):
    rules = {
        "*": {"*": _FOLLOWS, DELETED: HARMLESS},
        NAMESPACE.kind: {"metadata.labels.*": _FOLLOWS},
        "ConfigMap Secret": {"*": ASSESSED},
        DEPLOYMENT.kind: {"*": ASSESSED, DELETED: UNINSTALLED},
    }

    def desired(self, obj: Object, live: Object | None) -> Object:
        """Restart the operator for a new login or CA. A digest on the pod would help to guess the password."""
        if Ref.of(obj) == IRONIC_OPERATOR:
            return stamped(obj, live)
        if Ref.of(obj) != OPERATOR:
            return obj
        volumes = {volume["name"] for volume in dig(obj, "spec", "template", "spec", "volumes", default=[])}
        mounted = [self.api.get(ref) for ref in _MOUNTS if ref.name in volumes]
        revisions = ",".join(secret["metadata"]["resourceVersion"] for secret in mounted if secret)
        metadata = {"annotations": {"metalfleet.io/secrets": revisions}} if revisions else {}
        own, *others = _containers(obj)
        has_limit = live and dig(_containers(live)[0], "resources", "limits", "ephemeral-storage")
        if live is None or has_limit or _runs_differently(live, obj):  # The limit alone is worth no restart.
            own = merge({"resources": _DISK}, own)
        return merge(
            obj, {"spec": {"template": {"metadata": metadata, "spec": {"containers": [own, *others]}}}}
        )

    def write(self, change: MemberChange, apply: Apply) -> None:
        for obj in change.new:
            live = change.live.get(Ref.of(obj))
            apply(stamped(obj, live, anew=True) if _restarts_ironic(live, obj) else obj, live)

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        edited = (
            change.old
            and change.new
            and (change.old != change.new or change.secret_changed or any(change.repairs.values()))
        )
        if edited and change.key.startswith(DEPLOYMENT.kind):
            yield Consequence(Level.DISRUPTIVE, "restarts; running machines are not affected", change.key)
        old, new, live = change.of(DEPLOYMENT)
        if new and _restarts_ironic(live if self.online else old, new):
            yield Consequence(Level.DISRUPTIVE, RESTARTS.effect, change.key)


def _containers(deployment: Object) -> list[Object]:
    containers: list[Object] = dig(deployment, "spec", "template", "spec", "containers", default=[{}])
    return containers


def _runs_differently(current: Object, wanted: Object) -> bool:
    """Whether an operator gets another image or environment."""
    was, now = (
        (_containers(each)[0].get("image"), annotation(dig(each, "spec", "template"), _SETTINGS))
        for each in (current, wanted)
    )
    return was != now


def _restarts_ironic(current: Object | None, wanted: Object) -> bool:
    return current is not None and Ref.of(wanted) == IRONIC_OPERATOR and _runs_differently(current, wanted)
