"""cert-manager: each Certificate gets a real one, from a CA made for the purpose."""

import trustme

from metalfleet.catalog import artifacts
from metalfleet.kube.objects import SECRET, Kind, Object, dig, encode, is_true, secret_text
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import StandInChart, System, deployment

CERTIFICATE = Served(Kind("cert-manager.io/v1", "Certificate"), "certificates")
ISSUER = Served(Kind("cert-manager.io/v1", "Issuer"), "issuers")
CLUSTER_ISSUER = Served(Kind("cert-manager.io/v1", "ClusterIssuer"), "clusterissuers", namespaced=False)


def chart(version: str) -> StandInChart:
    image = f"quay.io/jetstack/cert-manager-controller:{version}"
    controller = deployment("cert-manager", "cert-manager", image, {"app.kubernetes.io/name": "cert-manager"})
    crds = (CERTIFICATE, ISSUER, CLUSTER_ISSUER)
    return StandInChart([controller], crds=crds, real_values="rancher/charts/cert-manager")


def issue(sim: Simulator, certificate: Object) -> None:
    spec, namespace = certificate["spec"], certificate["metadata"]["namespace"]
    if is_true(certificate, "Ready") and secret_text(
        sim.api.get(SECRET.ref(spec["secretName"], namespace)), "tls.crt"
    ):
        return
    sim.require("cert-manager", "cert-manager")
    authority = trustme.CA()
    issued = authority.issue_cert(
        *spec.get("dnsNames", []), *spec.get("ipAddresses", []), common_name="sandbox"
    )
    pems = {
        "ca.crt": authority.cert_pem,
        "tls.crt": issued.cert_chain_pems[0],
        "tls.key": issued.private_key_pem,
    }
    data = {key: encode(pem.bytes().decode()) for key, pem in pems.items()}
    labels = dig(spec, "secretTemplate", "labels")
    sim.apply(SECRET.new(spec["secretName"], namespace, labels=labels, type="kubernetes.io/tls", data=data))
    sim.set_status(certificate, conditions=[status_condition(certificate, "Ready", True, "Ready")])


SYSTEM = System(stand_ins={artifacts.CERT_MANAGER: chart}, controllers={CERTIFICATE.kind: issue})
