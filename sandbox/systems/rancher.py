"""Rancher's chart and server. It starts once a Deployment `cattle-system/rancher` runs, however it was made.

Like the real one it reads its version from the image's tag, its flags from `CATTLE_FEATURES`, a setting from
`CATTLE_<NAME>` and its first password from `CATTLE_BOOTSTRAP_PASSWORD`. Turning `multi-cluster-management` on
later brings up the rest of it. The fault `Deployment/rancher` keeps it from starting.

If `server-url` has a port, as with `hostname: rancher.localhost` and `port: 8443`, it serves `/ping` and import
manifests over HTTPS on that port of 127.0.0.1, which its Ingress then publishes. With no port nothing listens, and
with `verifyUrl: false` everything still works but importing a cluster that is not a Harvester.
"""

import secrets

import trustme

from metalfleet.catalog import artifacts
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    CONFIG_MAP,
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    Kind,
    Object,
    Ref,
    dig,
    secret_text,
)
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import StandInChart, System, deployment
from metalfleet.sandbox.systems import rancher_imports
from metalfleet.sandbox.systems import rancher_kinds as kinds
from metalfleet.sandbox.systems.rancher_kinds import SYSTEM_NAMESPACE

_ALWAYS = (
    Served(kinds.SETTING, "settings", namespaced=False, status=False),
    Served(kinds.FEATURE, "features", namespaced=False, status=False),
    Served(kinds.USER, "users", namespaced=False, status=False),
    Served(kinds.AUTH_CONFIG, "authconfigs", namespaced=False, status=False),
    Served(kinds.MANAGEMENT_CLUSTER, "clusters", namespaced=False),
    Served(kinds.PROVISIONING_CLUSTER, "clusters"),
    Served(kinds.GIT_REPO, "gitrepos"),
    Served(kinds.BUNDLE, "bundles"),
    Served(kinds.CONTROL_PLANE, "rkecontrolplanes"),
    Served(Kind("catalog.cattle.io/v1", "ClusterRepo"), "clusterrepos", namespaced=False),
)
_MULTI_CLUSTER = (
    Served(kinds.REGISTRATION_TOKEN, "clusterregistrationtokens", status=False),
    Served(kinds.PROJECT, "projects", status=False),
    Served(kinds.GLOBAL_ROLE, "globalroles", namespaced=False),
    Served(kinds.ROLE_TEMPLATE, "roletemplates", namespaced=False, status=False),
    Served(kinds.GLOBAL_BINDING, "globalrolebindings", namespaced=False),
    Served(kinds.CLUSTER_BINDING, "clusterroletemplatebindings"),
    Served(kinds.PROJECT_BINDING, "projectroletemplatebindings", status=False),
)
_SETTINGS = {
    "agent-tls-mode": "strict",
    "auth-token-max-ttl-minutes": "129600",
    "auth-user-session-ttl-minutes": "960",
    "eula-agreed": "",
    "first-login": "true",
    "imported-cluster-day2-ops-enabled": "true",
    "imported-cluster-version-management": "true",
    "kubeconfig-default-token-ttl-minutes": "43200",
    "password-min-length": "12",
    "server-url": "",
    "system-default-registry": "",
    "ui-brand": "",
    "ui-pl": "rancher",
}
_FEATURES = {
    # Its default, and whether it changes without a restart.
    **dict.fromkeys(
        (kinds.MULTI_CLUSTER, "fleet", "continuous-delivery", "imported-day-2-ops", "rke2", "uiextension"),
        (True, False),
    ),
    **dict.fromkeys(
        ("aggregated-roletemplates", "harvester-baremetal-container-workload", "token-hashing"), (False, True)
    ),
    "harvester": (True, True),
}
_PROVIDERS = (
    *("activedirectory", "azuread", "freeipa", "genericoidc", "github", "keycloakoidc", "openldap"),
    *("adfs", "keycloak", "okta", "ping", "shibboleth"),
)
_ROLES = {
    "global": ("admin", "user", "user-base", "clusters-create"),
    "cluster": ("cluster-owner", "cluster-member", "nodes-view"),
    "project": ("project-owner", "project-member", "read-only"),
}
_TEMPLATE = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: rancher, labels: {app: rancher}}
spec:
  replicas: {{ .Values.replicas | default 3 }}
  selector: {matchLabels: {app: rancher}}
  template:
    metadata: {labels: {app: rancher}}
    spec:
      containers:
      - name: rancher
        image: rancher/rancher:v{{ .Chart.Version }}
        {{- $source := dig "ingress" "tls" "source" "rancher" .Values.AsMap }}
        {{- if .Values.privateCA }}
        volumeMounts: [{name: tls-ca-volume, mountPath: /etc/rancher/ssl}]
        {{- else if or (eq (.Values.tls | default "") "external") (ne $source "rancher") }}
        args: [--no-cacerts]
        {{- end }}
        env:
        - {name: CATTLE_FEATURES, value: {{ .Values.features | default "" | quote }} }
        - {name: CATTLE_AGENT_TLS_MODE, value: {{ .Values.agentTLSMode | default "" | quote }} }
        {{- range .Values.extraEnv }}
        - {{ toJson . }}
        {{- end }}
      {{- if .Values.privateCA }}
      volumes: [{name: tls-ca-volume, secret: {secretName: tls-ca}}]
      {{- end }}
"""


def chart(version: str) -> StandInChart:
    return StandInChart(template=_TEMPLATE, real_values="rancher/charts/rancher")


def server(version: str, features: str = "", **environment: str) -> Object:
    """The Deployment of a Rancher that no chart installs."""
    variables = [
        {"name": key, "value": value} for key, value in {"CATTLE_FEATURES": features, **environment}.items()
    ]
    return deployment("rancher", SYSTEM_NAMESPACE, f"rancher/rancher:v{version}", env=variables)


def run_server(sim: Simulator, obj: Object) -> None:
    if Ref.of(obj) == kinds.SERVER and sim.api.get(kinds.SERVER):
        if sim.fault(obj):
            raise Pending("it crashes")
        start(sim, sim.require("rancher", SYSTEM_NAMESPACE))


def on_feature(sim: Simulator, feature: Object) -> None:
    if feature["metadata"]["name"] == kinds.MULTI_CLUSTER and dig(feature, "spec", "value"):
        start(sim, sim.require("rancher", SYSTEM_NAMESPACE))


def start(sim: Simulator, server: Object) -> None:
    container, environment = server["spec"]["template"]["spec"]["containers"][0], kinds.environment(server)
    version = container["image"].rpartition(":")[2]
    sim.serve(each for each in _ALWAYS if not sim.api.serves(each.kind))
    _write_features(sim, environment.get("CATTLE_FEATURES", ""))
    _write_settings(sim, environment, {"server-version": version, "cacerts": _published_ca(sim, container)})
    for name in ("fleet-local", "cattle-global-data", kinds.LOCAL, "cattle-local-user-passwords"):
        sim.apply(NAMESPACE.new(name))
    _ensure(sim, kinds.MANAGEMENT_CLUSTER.new(kinds.LOCAL, spec={"displayName": kinds.LOCAL}))
    for name in (*_PROVIDERS, kinds.LOCAL):
        _ensure(sim, kinds.AUTH_CONFIG.new(name, type=f"{name}Config", enabled=name == kinds.LOCAL))
    if kinds.is_enabled(sim.api, kinds.MULTI_CLUSTER):
        sim.serve(each for each in _MULTI_CLUSTER if not sim.api.serves(each.kind))
        for context, name in ((context, name) for context, names in _ROLES.items() for name in names):
            kind, fields = (
                (kinds.GLOBAL_ROLE, {})
                if context == "global"
                else (kinds.ROLE_TEMPLATE, {"context": context})
            )
            _ensure(sim, {**kind.new(name, builtin=True), **fields})
        sim.apply(NAMESPACE.new(kinds.FLEET_DEFAULT))
    _make_admin(sim, container)
    rancher_imports.listen(sim)
    if sim.cluster.events("restores"):
        rancher_imports.redial(sim)
    sim.apply(deployment(kinds.WEBHOOK.name, SYSTEM_NAMESPACE, "rancher/rancher-webhook"))


def _ensure(sim: Simulator, obj: Object) -> None:
    if not sim.api.get(Ref.of(obj)):
        sim.apply(obj)


def _write_features(sim: Simulator, text: str) -> None:
    given = {
        name: value == "true" for name, _, value in (each.partition("=") for each in text.split(",") if each)
    }
    for name, (default, dynamic) in _FEATURES.items():
        sim.apply(kinds.FEATURE.new(name, status={"default": given.get(name, default), "dynamic": dynamic}))


def _write_settings(sim: Simulator, environment: dict[str, str], facts: dict[str, str]) -> None:
    for name, default in _SETTINGS.items():
        pinned = environment.get(f"CATTLE_{name.upper().replace('-', '_')}")
        sim.apply(
            kinds.SETTING.new(name, default=default, value=pinned or None, source="env" if pinned else "")
        )
    for name, value in facts.items():
        sim.apply(kinds.SETTING.new(name, default="", value=value))


def _published_ca(sim: Simulator, container: Object) -> str:
    if container.get("volumeMounts"):
        return secret_text(sim.api.get(SECRET.ref("tls-ca", SYSTEM_NAMESPACE)), "cacerts.pem") or ""
    if "--no-cacerts" in container.get("args", ()):
        return ""
    authority = trustme.CA()
    pems = {"tls.crt": authority.cert_pem, "tls.key": authority.private_key_pem}
    data = {key: pem.bytes().decode() for key, pem in pems.items()}
    _ensure(sim, SECRET.new(rancher_imports.OWN_CA.name, SYSTEM_NAMESPACE, stringData=data))
    return secret_text(sim.api.get(rancher_imports.OWN_CA), "tls.crt") or ""


def _make_admin(sim: Simulator, container: Object) -> None:
    """Only if there is no user yet. Its password is left in `bootstrap-secret`, and not hashed."""
    if sim.api.get(CONFIG_MAP.ref("admincreated", SYSTEM_NAMESPACE)):
        return
    password = secrets.token_hex()
    for variable in container.get("env", ()):
        if variable["name"] == "CATTLE_BOOTSTRAP_PASSWORD":
            source = dig(variable, "valueFrom", "secretKeyRef")
            found = source and secret_text(
                sim.api.get(SECRET.ref(source["name"], SYSTEM_NAMESPACE)), source["key"]
            )
            if not (password := found or variable.get("value")):
                raise Pending("a pod does not start before its Secret exists")
    _ensure(sim, SECRET.new("bootstrap-secret", SYSTEM_NAMESPACE, stringData={"bootstrapPassword": password}))
    if not sim.api.list(kinds.USER):
        labels = {"authz.management.cattle.io/bootstrapping": "admin-user"}
        sim.apply(kinds.USER.new(f"user-{secrets.token_hex(3)[:5]}", labels=labels, username="admin"))
    sim.apply(CONFIG_MAP.new("admincreated", SYSTEM_NAMESPACE))


def uninstall(sim: Simulator, obj: Object) -> None:
    """What the chart's post-delete hook does. CRDs and their objects stay."""
    if Ref.of(obj) == kinds.SERVER and not sim.api.get(kinds.SERVER):
        sim.api.delete(kinds.WEBHOOK)
        sim.api.delete(rancher_imports.INGRESS)
        sim.api.delete(SECRET.ref("bootstrap-secret", SYSTEM_NAMESPACE))


SYSTEM = System(
    stand_ins={artifacts.RANCHER: chart},
    controllers={DEPLOYMENT: run_server, kinds.FEATURE: on_feature},
    on_delete={DEPLOYMENT: uninstall},
)
