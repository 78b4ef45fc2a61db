"""The Ironic object, what it needs, and how it behaves."""

from typing import Any

from metalfleet.catalog import versions
from metalfleet.catalog.sources import Sources
from metalfleet.components.bare_metal.ironic import images
from metalfleet.components.bare_metal.ironic.args import IronicArgs
from metalfleet.components.bare_metal.kinds import BMC_CA, OUR_IRONIC
from metalfleet.components.common.cert_manager import CERTIFICATE, ISSUER
from metalfleet.components.common.fields import bracketed
from metalfleet.components.common.metal3 import IRONIC
from metalfleet.kube.objects import NAMESPACE, SECRET, Object, merge, without_none

# The operator sees no Secret without this label.
_VISIBLE = {"environment.metal3.io/ironic-standalone-operator": "true"}
TLS, _LOGIN, _DATABASE = "ironic-tls", "ironic-login", "ironic-database"
_DATABASE_CA, _TRUSTED_CA = "ironic-database-ca", "ironic-trusted-ca"


def prerequisites(args: IronicArgs) -> list[Object]:
    """Ironic's namespace, logins and certificates."""
    tls, database = args.tls, args.database
    secrets: dict[str, dict[str, Any] | None] = {
        _LOGIN: args.to_dict("username", "password"),
        TLS: {"tls.crt": tls.certificate, "tls.key": tls.key} if tls.certificate else None,
        BMC_CA.name: {"ca.crt": tls.bmc_ca} if tls.bmc_ca else None,
        _TRUSTED_CA: {"ca.crt": tls.trusted_ca} if tls.trusted_ca else None,
        _DATABASE: database.to_dict("username", "password") if database else None,
        _DATABASE_CA: {"tls.crt": database.ca} if database and database.ca else None,
    }
    objects = [
        # Its pod uses the node's network, and dnsmasq needs extra capabilities.
        NAMESPACE.new(OUR_IRONIC.namespace, labels={"pod-security.kubernetes.io/enforce": "privileged"}),
        *(
            SECRET.new(
                name,
                OUR_IRONIC.namespace,
                labels=_VISIBLE,
                type="kubernetes.io/tls" if name == TLS else None,
                stringData=data,
            )
            for name, data in secrets.items()
            if data
        ),
    ]
    return objects + (_self_signed(args) if tls.enabled and not tls.certificate else [])


def _self_signed(args: IronicArgs) -> list[Object]:
    service, networking = f"{OUR_IRONIC.name}.{OUR_IRONIC.namespace}.svc", args.networking
    spec = {
        "secretName": TLS,
        "secretTemplate": {"labels": _VISIBLE},
        "issuerRef": {"kind": ISSUER.kind, "name": TLS},
        "commonName": service,
        "dnsNames": [service, f"{service}.cluster.local"],
        "ipAddresses": [each for each in (networking.ip_address, networking.external_ip) if each] or None,
        # It is its own trust anchor, so each renewal would have to reach every client.
        "duration": "87600h0m0s",
    }
    return [
        ISSUER.new(TLS, OUR_IRONIC.namespace, spec={"selfSigned": {}}),
        CERTIFICATE.new(TLS, OUR_IRONIC.namespace, spec=without_none(spec)),
    ]


def ironic_object(args: IronicArgs, sources: Sources, *, is_pivoted: bool) -> Object:
    database = args.database
    spec = args.to_dict("networking", "node_selector", "prometheus_exporter", "networking_service")
    if is_pivoted:
        spec = merge(spec, {"networking": {"keepalived": {"enabled": True}}})
    if args.high_availability and args.prometheus_exporter:
        # The webhook asks for this even of an exporter that is off.
        spec["prometheusExporter"]["disableServiceMonitor"] = True
    tls = args.tls.to_dict("disable_virtual_media_tls", "insecure_rpc") | without_none(
        {
            "certificateName": TLS if args.tls.enabled else None,
            "bmcCA": args.tls.bmc_ca and {"kind": SECRET.kind, "name": BMC_CA.name},
            "trustedCA": args.tls.trusted_ca and {"kind": SECRET.kind, "name": _TRUSTED_CA, "key": "ca.crt"},
        }
    )
    spec |= {
        "version": args.version or versions.IRONIC,
        "apiCredentialsName": _LOGIN if args.password else None,
        "tls": tls,
        "highAvailability": args.high_availability,
    }
    if database:
        names = {"credentialsName": _DATABASE, "tlsCertificateName": database.ca and _DATABASE_CA}
        spec["database"] = database.to_dict("host", "name") | without_none(names)
    if args.agent_images:
        spec |= {"overrides": args.to_dict("agent_images"), "deployRamdisk": {"disableDownloader": True}}
    spec = {key: value for key, value in spec.items() if value}
    mirrored = images.ironic_images(args, sources)
    return IRONIC.new(OUR_IRONIC.name, OUR_IRONIC.namespace, spec=merge(merge(spec, args.spec), mirrored))


def endpoint(args: IronicArgs) -> str | None:
    """Where Ironic answers from outside the cluster, if the settings say."""
    address = args.networking.external_ip or args.networking.ip_address
    if args.url or not address:
        return args.url
    return f"{'https' if args.tls.enabled else 'http'}://{bracketed(address)}:{args.networking.api_port or 6385}/v1/"
