"""Metal3's two manifests, and ironic-standalone-operator."""

import secrets

from metalfleet.catalog import artifacts
from metalfleet.components.bare_metal.kinds import (
    IRONIC_OPERATOR,
    IRONIC_OPERATOR_CONFIG,
    OPERATOR,
    OPERATOR_CONFIG,
)
from metalfleet.components.common.metal3 import IRONIC
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import DEPLOYMENT, NAMESPACE, SECRET, Kind, Object, Ref, dig, label
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, has_rolled_out, status_condition
from metalfleet.sandbox.system import System, deployment
from metalfleet.sandbox.systems.cert_manager import CERTIFICATE, ISSUER
from metalfleet.sandbox.systems.metal3_hosts import HOST

_HARDWARE_DATA = Served(Kind(HOST.kind.api_version, "HardwareData"), "hardwaredata", status=False)
_VISIBLE = "environment.metal3.io/ironic-standalone-operator"


def _manifest(operator: Ref, config: Ref, image: str, *kinds: Served) -> list[Object]:
    namespace = str(operator.namespace)
    certificate = {"secretName": "webhook", "dnsNames": ["webhook"], "issuerRef": {"name": "selfsigned"}}
    return [
        NAMESPACE.new(namespace),
        *(served.crd() for served in kinds),
        config.type.new(config.name, namespace),
        ISSUER.kind.new("selfsigned", namespace, spec={"selfSigned": {}}),
        CERTIFICATE.kind.new("serving-cert", namespace, spec=certificate),
        deployment(operator.name, namespace, image, envFrom=[{"configMapRef": {"name": config.name}}]),
    ]


def bare_metal_operator(version: str) -> list[Object]:
    image = f"quay.io/metal3-io/baremetal-operator:{version}"
    return _manifest(OPERATOR, OPERATOR_CONFIG, image, HOST, _HARDWARE_DATA)


def ironic_operator(version: str) -> list[Object]:
    image = f"quay.io/metal3-io/ironic-standalone-operator:{version}"
    return _manifest(IRONIC_OPERATOR, IRONIC_OPERATOR_CONFIG, image, Served(IRONIC, "ironics"))


def run_ironic(sim: Simulator, ironic: Object) -> None:
    sim.require(IRONIC_OPERATOR.name, str(IRONIC_OPERATOR.namespace))
    spec, name, namespace = ironic["spec"], ironic["metadata"]["name"], ironic["metadata"]["namespace"]
    if not spec.get("apiCredentialsName"):
        login = {"username": "admin", "password": secrets.token_hex()}
        sim.apply(
            SECRET.new(f"{name}-generated", namespace, labels={_VISIBLE: "true"}, stringData=login), ironic
        )
        sim.patch(ironic, {"spec": {"apiCredentialsName": f"{name}-generated"}})
        return
    failure = sim.fault(ironic)
    for secret in filter(None, (spec["apiCredentialsName"], dig(spec, "tls", "certificateName"))):
        if label(sim.api.get(SECRET.ref(secret, namespace)), _VISIBLE) != "true":
            failure = f"secret {namespace}/{secret} not found"
    image = f"quay.io/metal3-io/ironic:release-{spec.get('version')}"
    service = deployment(f"{name}-service", namespace, image, {"ironic.metal3.io/app": f"{name}-service"})
    ready = not failure and has_rolled_out(sim.apply(service, ironic))
    reason = "DeploymentAvailable" if ready else "DeploymentFailed" if failure else "DeploymentInProgress"
    sim.set_status(ironic, conditions=[status_condition(ironic, "Ready", ready, reason, failure or "")])
    if not ready:
        raise Pending(reason)


def stop_ironic(sim: Simulator, ironic: Object) -> None:
    """The garbage collector would do this, but it takes up to half a minute to notice a new kind."""
    if sim.api.get(Ref.of(ironic)) is None:
        sim.api.delete(
            DEPLOYMENT.ref(f"{ironic['metadata']['name']}-service", ironic["metadata"]["namespace"])
        )


SYSTEM = System(
    stand_ins={
        artifacts.BARE_METAL_OPERATOR: bare_metal_operator,
        artifacts.IRONIC_OPERATOR: ironic_operator,
    },
    controllers={IRONIC: run_ironic},
    on_delete={IRONIC: stop_ironic},
)
