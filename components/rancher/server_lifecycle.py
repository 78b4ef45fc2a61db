"""Which changes to a Rancher server are safe."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import pulumi

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.masking import MASK
from metalfleet.base.model import join_path
from metalfleet.base.versions import Versioned, numbers
from metalfleet.components.common.certificates import blocks
from metalfleet.components.common.fields import leaves
from metalfleet.components.rancher import harvester, releases, system_agent
from metalfleet.components.rancher.kinds import (
    SERVER,
    SYSTEM_NAMESPACE,
    WEBHOOK,
    registered_clusters,
    setting,
)
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.components.rancher.server_values import EXTRA_ENVIRONMENT, chart_values, secret_variables
from metalfleet.kube.apply.lifecycle import Apply, Lifecycle, MemberChange
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import (
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    Kind,
    Object,
    Ref,
    annotation,
    dig,
    secret_text,
)
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard, Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_WEBHOOK_CONFIGURATIONS = [
    Kind("admissionregistration.k8s.io/v1", f"{sort}WebhookConfiguration").ref("rancher.cattle.io")
    for sort in ("Mutating", "Validating")
]
_RANCHERS_CLUSTER_API = ("cattle-capi-system", "cattle-provisioning-capi-system")
_RESTARTS = "restarts; workloads on its clusters keep running"
_UNREAD = "metalfleet.io/restart-pending"
"""Annotation on a Secret: Rancher has not restarted since it changed, which a killed run leaves to the next."""
_PUBLIC, _OWN = "a public CA", "Rancher's own CA"


def guard_server(
    name: str, args: RancherServerArgs, *, cluster: Cluster, parent: pulumi.Resource, after: After = ()
) -> Guard:
    """What a Rancher's installation must come after, by whichever route. `cluster` is where it runs."""
    shape = args.to_dict(
        "replicas", "features", "agent_tls_mode", "additional_ca", "proxy", "registry", "values"
    )
    values = chart_values(args)
    settings = {
        "strict": values["agentTLSMode"] == "strict",
        "allowNewCa": args.tls.allow_new_ca,
        "valueKeys": sorted(_keys(values) | ({"proxy", "noProxy"} if args.proxy else set()))
        if args.adopt
        else [],
        "url": args.url,
        "version": args.chart_version,
        "ca": _OWN if args.tls.source == "rancher" else _fingerprints(args.tls.ca or ""),
        "turtles": args.features.get("turtles", True),
        "adopt": args.adopt,
        # A secret reads as asterisks here, so the digest says nothing of it.
        "shape": hashlib.sha256(json.dumps(shape, default=str, sort_keys=True).encode()).hexdigest()[:12],
    }
    if args.features.get(system_agent.FEATURE) is False:
        settings["noSystemAgents"] = True
    if secret_variables(args):
        settings["secretVariables"] = True
    return Guard(
        name,
        parent=parent,
        assess=server_changes,
        settings=settings,
        cluster=cluster,
        after=after,
    )


def _keys(values: Mapping[str, Any]) -> set[str]:
    """The path of each chart value that is set, with a variable's name in place of its position."""
    rest = {key: value for key, value in values.items() if key not in ("extraEnv", "bootstrapPassword")}
    paths = {join_path(path) for path, value in leaves(rest) if value not in (None, "")}
    return paths | {f"extraEnv.{dig(each, 'name')}" for each in values.get("extraEnv") or ()}


def _fingerprints(bundle: str) -> str:
    return (
        " ".join(sorted(hashlib.sha256(key.encode()).hexdigest()[:12] for key in blocks(bundle))) or _PUBLIC
    )


def server_changes(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    if new is None:
        if old and not old["adopt"]:
            effect = "stops, with Fleet: nobody can log in or reach a cluster through it; its data stays"
            yield Consequence(Level.DISRUPTIVE, effect, "Rancher")
        return
    if api and old is None:
        yield from _unfit_cluster(new, api)
        yield from _adoption(new, api) if new["adopt"] else ()
    if api and (old is None or old["version"] != new["version"]):
        yield from _kubernetes(new["version"], api)
        # Its data outlives an uninstall and a failed upgrade, so what last ran counts, not Helm's record.
        ran = setting(api, "server-version").removeprefix("v")
        wanted = Versioned("version", new["version"], new["version"], one_minor=True)
        yield from wanted.refusals(ran) if any(numbers(ran)) else ()
        yield from system_agent.upgrade_effects(api, ran, new["version"])
    if api and new.get("noSystemAgents"):
        yield from system_agent.switch_off_effects(api, system_agent.FEATURE)
    if api and new.get("secretVariables"):
        yield from _variables_move(api)
    if api and new["strict"] and setting(api, "agent-tls-mode") == "system-store":
        yield from _unready_for_strict(api)
    yield from _stranded_agents(old, new, api)
    if old and old["shape"] != new["shape"]:
        yield Consequence(Level.DISRUPTIVE, _RESTARTS, "Rancher")


def _unfit_cluster(new: Settings, api: "Api") -> Iterator[Consequence]:
    if harvester.is_harvester(api):
        yield refusal(
            str(SERVER), "is part of Harvester, which upgrades it; use rancherVcluster for a second one"
        )
        return
    if dig(api.get(NAMESPACE.ref(SYSTEM_NAMESPACE)), "metadata", "deletionTimestamp"):
        yield refusal(f"Namespace {SYSTEM_NAMESPACE}", "is being deleted; run again once it has gone")
    for ref in () if api.get(WEBHOOK) else filter(api.get, _WEBHOOK_CONFIGURATIONS):
        # https://github.com/rancher/rancher/issues/33988
        yield refusal(str(ref), "is left from an earlier Rancher and would block this one; delete it")
    controllers = api.list(DEPLOYMENT, labels="cluster.x-k8s.io/provider=cluster-api", metadata_only=True)
    for found in map(Ref.of, controllers if new["turtles"] else ()):
        if found.namespace not in _RANCHERS_CLUSTER_API:
            # https://github.com/rancher/turtles/issues/1848
            yield refusal(
                str(found), "is a Cluster API that Rancher's own would fight; set `features.turtles: false`"
            )


def _adoption(new: Settings, api: "Api") -> Iterator[Consequence]:
    for record in history(api, SYSTEM_NAMESPACE, "rancher")[-1:]:
        if lost := sorted(_keys(record.content().get("config") or {}) - {*new["valueKeys"]}):
            yield refusal(
                "adopt",
                f"Rancher would lose the chart values {abbreviate(lost, 20)}; "
                "give each by its setting or under `values`, as `helm get values` shows them",
            )
        yield Consequence(Level.DISRUPTIVE, _RESTARTS, "Rancher")


def _variables_move(api: "Api") -> Iterator[Consequence]:
    pod = dig(api.get(SERVER), "spec", "template", "spec")
    if pod and EXTRA_ENVIRONMENT not in (value for _, value in leaves(pod)):
        effect = (
            "restarts to read the secrets of `values.extraEnv` from a Secret; change any that its Deployment "
            "showed, as old ReplicaSets still do"
        )
        yield Consequence(Level.DISRUPTIVE, effect, "Rancher")


def _unready_for_strict(api: "Api") -> Iterator[Consequence]:
    """The webhook makes this check for the setting, but not for the chart's value."""
    if clusters := registered_clusters(api, lacking="AgentTlsStrictCheck"):
        yield refusal(
            "agentTlsMode", f"the agents of {abbreviate(clusters)} would fail strict checks; set system-store"
        )


def _kubernetes(version: str, api: "Api") -> Iterator[Consequence]:
    supported, minor = (
        releases.kubernetes_minors(version),
        numbers(api.request("GET", "/version")["gitVersion"])[1],
    )
    if supported and minor not in supported:
        fact = f"Rancher {version} supports Kubernetes 1.{supported[0]} to 1.{supported[-1]}, not 1.{minor}"
        if minor > supported[-1]:
            yield refusal("version", f"{fact}; use a later Rancher")
        else:
            yield Consequence(Level.NOTICE, f"{fact}; upgrade Kubernetes next", "version")


def _published(api: "Api") -> Settings | None:
    """The URL and CA that the running Rancher gives its agents."""
    url, ca = setting(api, "server-url").rstrip("/"), _fingerprints(setting(api, "cacerts"))
    own = secret_text(api.get(SECRET.ref("tls-rancher", SYSTEM_NAMESPACE)), "tls.crt")
    return {"url": url, "ca": _OWN if own and ca == _fingerprints(own) else ca} if url else None


def _stranded_agents(old: Settings | None, new: Settings, api: "Api | None") -> Iterator[Consequence]:
    """An agent keeps the URL and CA that it was given: https://github.com/rancher/rancher/issues/50912"""
    edited = [key for key in ("url", "ca") if old is None or old[key] != new[key]]
    was = _published(api) if api and edited else old
    for key in edited:
        if was is None or was[key] == new[key]:
            continue
        subject, clusters = "hostname" if key == "url" else "tls", registered_clusters(api) if api else []
        if key == "ca" and new["allowNewCa"]:
            yield Consequence(
                Level.DISRUPTIVE, "every cluster is cut off until its agent is redeployed", subject
            )
        elif clusters:
            reason = f"agents dial {was['url']}" if key == "url" else "agents trust only the present CA"
            way_out = "remove them from Rancher first" if key == "url" else "set `tls.allowNewCa: true`"
            yield refusal(
                subject, f"{reason}, so this would cut off {abbreviate(clusters)}; put it back, or {way_out}"
            )
        else:
            effect = "changes for every browser and kubeconfig; it is refused once a cluster is registered"
            yield Consequence(Level.DISRUPTIVE, effect, subject)


class ServerSecretLifecycle(Lifecycle):
    """For `server_secrets`. The setting `retained` keeps them for a Rancher that outlives the stack."""

    def keeps(self, live: Object) -> bool:
        return bool(self.settings.get("retained")) or super().keeps(live)

    def consequences(self, changes: Sequence[MemberChange], before: int, after: int) -> Iterator[Consequence]:
        for change in changes:
            if change.secret_changed and "CATTLE_BOOTSTRAP_PASSWORD" in dig(
                change.new[0], "stringData", default={}
            ):
                effect = (
                    "a new proxy restarts Rancher; a new bootstrapPassword does not change admin's password"
                )
                yield Consequence(Level.NOTICE, effect, change.key)
            extra = change.new and Ref.of(change.new[0]).name == EXTRA_ENVIRONMENT
            if extra and (change.secret_changed or _needs_restart(change)):
                yield Consequence(Level.DISRUPTIVE, _RESTARTS, "Rancher")

    def write(self, change: MemberChange, apply: Apply) -> None:
        if not _needs_restart(change):
            super().write(change, apply)
            return
        ref = Ref.of(change.new[0])
        self.api.patch(ref, {"metadata": {"annotations": {_UNREAD: "true"}}})
        super().write(change, apply)
        # The environment is read only at start, and a digest on the pod would help to guess a login.
        stamp = {"kubectl.kubernetes.io/restartedAt": datetime.now(UTC).isoformat()}
        self.api.patch(SERVER, {"spec": {"template": {"metadata": {"annotations": stamp}}}})
        self.api.patch(ref, {"metadata": {"annotations": {_UNREAD: None}}})


def _needs_restart(change: MemberChange) -> bool:
    """Whether a variable gets another value. One that comes or goes changes the Deployment by itself."""
    _, new, live = change.of(SECRET)
    if not (new and live):
        return False
    data = new["stringData"]
    variables = data.keys() if Ref.of(new).name == EXTRA_ENVIRONMENT else data.keys() & {"HTTP_PROXY"}
    changed = any(secret_text(live, key) not in (None, data[key]) for key in variables if data[key] != MASK)
    return changed or annotation(live, _UNREAD) is not None
