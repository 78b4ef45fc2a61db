"""Metal3's two manifests, and ironic-standalone-operator."""

import hashlib
import secrets
import threading
from contextlib import suppress

from metalfleet.catalog import artifacts
from metalfleet.catalog.sources import read_objects
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, NAMESPACE, SECRET, Kind, Object, Ref, dig, label
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.served import Served, upstream
from metalfleet.sandbox.simulator import Simulator, has_rolled_out, status_condition
from metalfleet.sandbox.system import System, deployment
from metalfleet.sandbox.systems.cert_manager import CERTIFICATE, ISSUER
from metalfleet.sandbox.systems.metal3_firmware import FIRMWARE_KINDS
from metalfleet.sandbox.systems.metal3_hosts import HOST

_IRONIC = Kind("ironic.metal3.io/v1alpha1", "Ironic")
_HARDWARE_DATA = Served(Kind(HOST.kind.api_version, "HardwareData"), "hardwaredata", status=False)
_SERVICE_MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor")
_OPERATOR = "ironic-standalone-operator"
_CONFIG = CONFIG_MAP.ref(f"{_OPERATOR}-{_OPERATOR}-config", f"{_OPERATOR}-system")
_VISIBLE = f"environment.metal3.io/{_OPERATOR}"
_one_at_a_time = threading.Lock()
_migrations: dict[tuple[str, str | None, str], Object] = {}
"""The pod annotations of each Job that migrates a database, by the Ironic's uid and the two versions."""
_KEPT = (
    "nodeSelector tls.insecureRPC networking.disableHostNetwork networking.ingress.annotations "
    "networking.keepalived.additionalVIPs.prefix overrides.annotations overrides.labels "
    "overrides.containers overrides.initContainers overrides.volumes"
)
_GO_TYPE = GoType(
    keeps=[f"spec.{path}" for path in _KEPT.split()],
    adds={
        **{f"spec.{block}": {} for block in ("deployRamdisk", "images", "inspection", "networking", "tls")},
        "spec.networking.keepalived.enabled": False,
        "spec.networkingService.enabled": False,
        "spec.prometheusExporter.enabled": False,
    },
)


def _manifest(name: str, version: str, config: str, *kinds: Served) -> list[Object]:
    """Upstream's if it is at hand."""
    if (folder := upstream()) and (real := folder / f"metal3/manifests/{name}-{version}.yaml").exists():
        return read_objects(real.read_bytes(), str(real))
    namespace, image = f"{name}-system", f"quay.io/metal3-io/{name}:{version}"
    certificate = {"secretName": "webhook", "dnsNames": ["webhook"], "issuerRef": {"name": "selfsigned"}}
    return [
        NAMESPACE.new(namespace),
        *(served.crd() for served in kinds),
        CONFIG_MAP.new(config, namespace),
        ISSUER.kind.new("selfsigned", namespace, spec={"selfSigned": {}}),
        CERTIFICATE.kind.new("serving-cert", namespace, spec=certificate),
        deployment(
            f"{name}-controller-manager", namespace, image, envFrom=[{"configMapRef": {"name": config}}]
        ),
    ]


def bare_metal_operator(version: str) -> list[Object]:
    return _manifest("baremetal-operator", version, "ironic", HOST, _HARDWARE_DATA, *FIRMWARE_KINDS)


def ironic_operator(version: str) -> list[Object]:
    return _manifest(_OPERATOR, version, _CONFIG.name, Served(_IRONIC, "ironics"))


def run_ironic(sim: Simulator, seen: Object) -> None:
    with _one_at_a_time:
        if ironic := sim.api.get(Ref.of(seen)):
            _reconcile(sim, ironic)


def _reconcile(sim: Simulator, ironic: Object) -> None:
    sim.require(f"{_OPERATOR}-controller-manager", f"{_OPERATOR}-system")
    spec, name, namespace = ironic["spec"], ironic["metadata"]["name"], ironic["metadata"]["namespace"]
    if not spec.get("apiCredentialsName"):
        login = {"username": "admin", "password": secrets.token_hex()}
        sim.apply(
            SECRET.new(f"{name}-generated", namespace, labels={_VISIBLE: "true"}, stringData=login), ironic
        )
        sim.patch(ironic, {"spec": {"apiCredentialsName": f"{name}-generated"}})
        return
    failure, marks = sim.fault(ironic), dict(dig(spec, "overrides", "annotations", default={}))
    installed, version = dig(ironic, "status", "installedVersion"), spec.get("version", "38.0")
    if spec.get("database") and installed != version:
        job = _migrations.setdefault((ironic["metadata"]["uid"], installed, version), dict(marks))
        if job != job | marks:
            raise Pending("the Job gets the overrides too, and its template cannot change")
    # These two alone restart the pod.
    for sort, secret in {
        "api": spec["apiCredentialsName"],
        "tls": dig(spec, "tls", "certificateName"),
    }.items():
        found = secret and sim.api.get(SECRET.ref(secret, namespace))
        if label(found, _VISIBLE) == "true":
            digest = hashlib.sha256(str(dig(found, "data")).encode()).hexdigest()[:16]
            marks[f"ironic.metal3.io/{sort}-secret-version"] = digest
        elif secret:
            failure = f"secret {namespace}/{secret} not found"
    ready = not failure and has_rolled_out(_deploy(sim, ironic, marks))
    exporter = spec.get("prometheusExporter", {})
    if exporter.get("enabled") and not exporter.get("disableServiceMonitor"):
        ready = ready and sim.api.serves(_SERVICE_MONITOR)
    reason = "DeploymentAvailable" if ready else "DeploymentFailed" if failure else "DeploymentInProgress"
    sim.set_status(
        ironic,
        conditions=[status_condition(ironic, "Ready", ready, reason, failure or "")],
        **{"installedVersion": version} if ready else {},
    )
    if not ready:
        raise Pending(reason)


def _deploy(sim: Simulator, ironic: Object, marks: Object) -> Object:
    spec, name = ironic["spec"], f"{ironic['metadata']['name']}-service"
    image = dig(spec, "images", "ironic", default=f"quay.io/metal3-io/ironic:release-{spec.get('version')}")
    settings = dig(sim.api.get(_CONFIG), "data", default={})
    env = [{"name": key, "value": value} for key, value in settings.items() if key.startswith("IPA_")]
    service = deployment(
        name, ironic["metadata"]["namespace"], image, {"ironic.metal3.io/app": name}, env=env
    )
    template, before = service["spec"]["template"], dig(sim.api.get(Ref.of(service)), "spec", "template")
    # It takes neither an annotation nor the last selector off the pod.
    template["metadata"]["annotations"] = dig(before, "metadata", "annotations", default={}) | marks
    template["spec"]["nodeSelector"] = spec.get("nodeSelector") or dig(
        before, "spec", "nodeSelector", default={}
    )
    service["spec"]["strategy"] = {"type": "Recreate"}
    return sim.apply(service, ironic)


def on_secret(sim: Simulator, secret: Object) -> None:
    if label(secret, _VISIBLE) and not sim.cluster.is_asleep(_IRONIC.kind):
        for ironic in sim.api.list(_IRONIC, secret["metadata"]["namespace"]):
            with suppress(Pending):  # Its new status brings the next look.
                if "status" in ironic:
                    run_ironic(sim, ironic)


def stop_ironic(sim: Simulator, ironic: Object) -> None:
    """The garbage collector would do this, but it takes up to half a minute to notice a new kind."""
    service = DEPLOYMENT.ref(f"{ironic['metadata']['name']}-service", ironic["metadata"]["namespace"])
    with _one_at_a_time:
        if sim.api.get(Ref.of(ironic)) is None:
            sim.api.delete(service)


SYSTEM = System(
    stand_ins={
        artifacts.BARE_METAL_OPERATOR: bare_metal_operator,
        artifacts.IRONIC_OPERATOR: ironic_operator,
    },
    controllers={_IRONIC: run_ironic, SECRET: on_secret},
    written_back={_IRONIC: _GO_TYPE},
    on_delete={_IRONIC: stop_ironic},
)
