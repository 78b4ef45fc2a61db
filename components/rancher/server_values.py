"""The chart values and Secrets of a Rancher server, as plain data."""

import hashlib
import re
from typing import Any

from pydantic import SecretStr

from metalfleet.base.computed import derived
from metalfleet.components.common.address_plan import PODS, SERVICES, Proxy
from metalfleet.components.rancher.kinds import SYSTEM_NAMESPACE
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.kube.objects import NAMESPACE, SECRET, Object, dig, merge, without_none

# Not the chart's `bootstrap-secret`: that is a hook object, which Helm deletes and remakes at each upgrade.
ENVIRONMENT = SECRET.ref("rancher-environment", SYSTEM_NAMESPACE)
EXTRA_ENVIRONMENT = "rancher-extra-environment"
# Nor its `tls-rancher-ingress`, which cert-manager leaves behind when the source changes.
CERTIFICATE = "rancher-certificate"
OWN_VALUES = (
    "hostname replicas tls ingress.tls.* ingress.ingressClassName privateCA agentTLSMode additionalTrustedCAs "
    "gateway.gatewayClass.tls.* letsEncrypt.* features systemDefaultRegistry useBundledSystemChart "
    "systemRegistryInheritsPullSecrets imagePullSecrets.* extraEnv.*"
)
_PULL_SECRET = "rancher-registry"
_NO_PROXY = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", ".svc", ".cluster.local")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def proxies(args: RancherServerArgs) -> list[Proxy]:
    """For the address plan. Rancher's replicas talk to each other by their pods' addresses."""
    return (
        [Proxy("proxy.noProxy", [*_NO_PROXY, *args.proxy.no_proxy], [PODS, SERVICES])] if args.proxy else []
    )


def _secret_environment(args: RancherServerArgs) -> dict[str, SecretStr]:
    proxy = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), args.proxy.url) if args.proxy else {}
    return {"CATTLE_BOOTSTRAP_PASSWORD": args.bootstrap_password, **proxy}


def _from_secret(name: Any, secret: str, key: str) -> Object:
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


def _secret_key(index: int, variable: Any) -> str | None:
    """The key that holds an entry of `values.extraEnv` in the Secret; None if its value is no secret."""
    if not isinstance(dig(variable, "value"), SecretStr):
        return None
    name = variable.get("name")
    return name if isinstance(name, str) and re.fullmatch(r"\w+", name, re.ASCII) else f"variable-{index}"


def secret_variables(args: RancherServerArgs) -> dict[str, SecretStr]:
    """The values of `values.extraEnv` that the Deployment must not show."""
    given = enumerate(args.values.get("extraEnv", []))
    return {key: each["value"] for index, each in given if (key := _secret_key(index, each))}


def _extra_environment(args: RancherServerArgs) -> list[Any]:
    return [
        _from_secret(each.get("name"), EXTRA_ENVIRONMENT, key) if (key := _secret_key(index, each)) else each
        for index, each in enumerate(args.values.get("extraEnv", []))
    ]


def _environment(args: RancherServerArgs) -> list[Object]:
    plain = {"CATTLE_SERVER_URL": args.url}
    if args.proxy:
        plain["NO_PROXY"] = ",".join([*_NO_PROXY, *args.proxy.no_proxy])
    if args.tls.ca or args.additional_ca:
        # The chart mounts both by `subPath`, so only a new pod sees a change.
        plain["METALFLEET_CA_DIGEST"] = derived(_digest, f"{args.tls.ca}{args.additional_ca}")
    return [
        *({"name": name, "value": value} for name, value in plain.items()),
        *(_from_secret(name, ENVIRONMENT.name, name) for name in _secret_environment(args)),
        *_extra_environment(args),
    ]


def chart_values(args: RancherServerArgs) -> dict[str, Any]:
    """The chart's values. They hold no secret, unless `values` does; see `server_secrets`."""
    tls, registry = args.tls, args.registry
    source: dict[str, str] = {"source": "secret" if tls.source == "external" else tls.source}
    source |= {"secretName": CERTIFICATE} if tls.certificate else {}
    values: dict[str, Any] = {
        "hostname": args.hostname,
        "replicas": args.replicas,
        "tls": "external" if tls.source == "external" else "ingress",
        "ingress": without_none({"tls": source, "ingressClassName": args.ingress_class}),
        "privateCA": tls.ca is not None,
        "agentTLSMode": args.agent_tls_mode or ("strict" if tls.publishes_ca else "system-store"),
        "additionalTrustedCAs": args.additional_ca is not None,
        # The chart allows two minutes, which a first start on slow disks overruns.
        "startupProbe": {"failureThreshold": 60},
    }
    if "gateway" in args.values or "networkExposure" in args.values:
        # A Gateway has a source of its own, while the published CA follows that of the Ingress.
        values["gateway"] = {"gatewayClass": {"tls": source}}
    if tls.source == "letsEncrypt":
        solver = {"ingress": {"class": args.ingress_class}} if args.ingress_class else {}
        values["letsEncrypt"] = {"email": tls.email, "environment": tls.environment, **solver}
    if args.features:
        values["features"] = ",".join(
            f"{name}={str(on).lower()}" for name, on in sorted(args.features.items())
        )
    lists = {"extraEnv": _environment(args)}
    if registry:
        values |= {"systemDefaultRegistry": registry.host, "useBundledSystemChart": registry.bundled_charts}
    if registry and registry.password:
        values["systemRegistryInheritsPullSecrets"] = True
        lists["imagePullSecrets"] = [{"name": _PULL_SECRET}, *args.values.get("imagePullSecrets", [])]
    return merge(values, args.values) | lists


def server_secrets(args: RancherServerArgs) -> list[Object]:
    """The namespace and the Secrets that `chart_values` refers to. Declare them with `ServerSecretLifecycle`."""
    tls, registry = args.tls, args.registry
    secrets: list[tuple[str, str, dict[str, Any]]] = [(ENVIRONMENT.name, "Opaque", _secret_environment(args))]
    if variables := secret_variables(args):
        secrets.append((EXTRA_ENVIRONMENT, "Opaque", variables))
    if tls.certificate:
        secrets.append((CERTIFICATE, "kubernetes.io/tls", {"tls.crt": tls.certificate, "tls.key": tls.key}))
    if tls.ca:
        secrets.append(("tls-ca", "Opaque", {"cacerts.pem": tls.ca}))
    if args.additional_ca:
        secrets.append(("tls-ca-additional", "Opaque", {"ca-additional.pem": args.additional_ca}))
    if registry and registry.password:
        config = {".dockerconfigjson": registry.login().docker_config()}
        secrets.append((_PULL_SECRET, "kubernetes.io/dockerconfigjson", config))
    return [
        NAMESPACE.new(SYSTEM_NAMESPACE),
        *(SECRET.new(name, SYSTEM_NAMESPACE, type=type_, stringData=data) for name, type_, data in secrets),
    ]
