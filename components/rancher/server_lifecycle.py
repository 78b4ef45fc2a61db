"""Which changes to a Rancher server are safe."""

import hashlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from metalfleet.base.computed import derived
from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.masking import MASK
from metalfleet.base.model import join_path
from metalfleet.base.versions import Versioned, numbers, order
from metalfleet.components.common.certificates import blocks
from metalfleet.components.common.fields import leaves
from metalfleet.components.rancher import agent, certificates, harvester, releases, system_agent
from metalfleet.components.rancher.backup.backups import can_back_up
from metalfleet.components.rancher.backup.declare import versioned_restore
from metalfleet.components.rancher.backup.history import decides_version
from metalfleet.components.rancher.kinds import (
    SERVER,
    SYSTEM_NAMESPACE,
    WEBHOOK,
    registered_clusters,
    setting,
)
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.components.rancher.server_values import EXTRA_ENVIRONMENT, chart_values, secret_variables
from metalfleet.components.rancher.settings import NEW_URL
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle, SetSettings, State
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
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
from metalfleet.kube.resources.guard import GuardLifecycle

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


class ServerSettings(Settings):
    url: str
    version: str
    ca: str
    """Its fingerprints, or a few words."""
    allow_new_ca: bool
    strict: bool
    turtles: bool
    adopt: bool
    value_keys: list[str]
    """With `adopt`, the path of each chart value that is set."""
    no_system_agents: bool = False
    secret_variables: bool = False
    registry_login: str | None = None
    """Whose it is: `own`, `mirror` or `nobody`. None in a state from before this was judged."""
    backups: bool = False
    restore: str | None = None
    """The name of a restore of this very version."""

    def shown(self) -> dict[str, Any]:
        return {key: value for key, value in super().shown().items() if key != "restore"}


def server_settings(args: RancherServerArgs, *, own_registry: bool) -> ServerSettings:
    values = chart_values(args)
    login = "own" if own_registry else "mirror"
    settings = ServerSettings(
        url=args.url,
        version=args.chart_version,
        ca=_OWN if args.tls.source == "rancher" else derived(_fingerprints, args.tls.ca or ""),
        allow_new_ca=args.tls.allow_new_ca,
        strict=values["agentTLSMode"] == "strict",
        turtles=args.features.get("turtles", True),
        adopt=args.adopt,
        value_keys=sorted(_keys(values) | ({"proxy", "noProxy"} if args.proxy else set()))
        if args.adopt
        else [],
        no_system_agents=args.features.get(system_agent.FEATURE) is False,
        secret_variables=bool(secret_variables(args)),
        registry_login=login if args.registry and args.registry.password else "nobody",
    )
    backups = {"backups": True, "restore": versioned_restore(args)} if args.backup else {}
    return settings.model_copy(update=backups)


def _keys(values: Mapping[str, Any]) -> set[str]:
    """The path of each chart value that is set, with a variable's name in place of its position."""
    rest = {key: value for key, value in values.items() if key not in ("extraEnv", "bootstrapPassword")}
    paths = {join_path(path) for path, value in leaves(rest) if value not in (None, "")}
    return paths | {f"extraEnv.{dig(each, 'name')}" for each in values.get("extraEnv") or ()}


def _fingerprints(bundle: str) -> str:
    return (
        " ".join(sorted(hashlib.sha256(key.encode()).hexdigest()[:12] for key in blocks(bundle))) or _PUBLIC
    )


class ServerLifecycle(GuardLifecycle):
    settings: ServerSettings

    def assess(self, change: Change[ServerSettings]) -> Iterator[Consequence]:
        if change.new:
            yield from self._on_the_cluster(change.old, change.new) if self.online else ()
            yield from _stranded_agents(change.old, change.new, self.cluster)
            yield from _registry_login(change.old, change.new)
            ran = setting(self.api, "server-version") if self.online else change.old and change.old.version
            yield from _newest_patch_first(ran or "", change.new.version)
            yield from self._way_back(change.old, change.new, (ran or "").removeprefix("v"))
            yield from certificates.notices(self.api) if self.online else ()
        elif not self.settings.adopt:
            effect = "stops, with Fleet: nobody can log in or reach a cluster through it; its data stays"
            yield Consequence(Level.DISRUPTIVE, effect, "Rancher")

    def health(self) -> dict[str, State]:
        return certificates.health(self.api)

    def _way_back(self, old: ServerSettings | None, new: ServerSettings, ran: str) -> Iterator[Consequence]:
        is_edited = old is None or old.version != new.version
        if not (is_edited and any(numbers(ran)) and order(ran) < order(new.version)) or new.restore:
            return
        if not new.backups:
            effect = (
                "has no `backup`, so there is no way back from this upgrade; add one with an earlier `up`"
            )
            yield Consequence(Level.IRREVERSIBLE, effect, "Rancher")
        elif self.api.get(SERVER) and not can_back_up(self.api) if self.online else old and not old.backups:
            yield refusal(
                "version", f"nothing can back up {ran} yet; keep it for the `up` that adds `backup`"
            )

    def _on_the_cluster(self, old: ServerSettings | None, new: ServerSettings) -> Iterator[Consequence]:
        api = self.api
        if old is None:
            yield from _unfit_cluster(new, api)
            yield from _adoption(new, api) if new.adopt else ()
        if old is None or old.version != new.version:
            yield from _kubernetes(new.version, api)
            # Its data outlives an uninstall and a failed upgrade, so what last ran counts, not Helm's record.
            ran = setting(api, "server-version").removeprefix("v")
            wanted = Versioned("version", new.version, new.version, one_minor=True)
            if new.restore and decides_version(api, new.restore):
                yield from _going_back(ran, new.version)
            elif new.restore and ran != new.version:
                reason = (
                    f"was restored here before Rancher went to {ran}; raise it to restore that file again"
                )
                yield refusal("backup.restore.attempt", reason)
            elif any(numbers(ran)):
                yield from wanted.refusals(ran)
            yield from system_agent.upgrade_effects(api, ran, new.version)
        if new.no_system_agents:
            yield from system_agent.switch_off_effects(api, system_agent.FEATURE)
        if new.secret_variables:
            yield from _variables_move(api)
        if new.strict and setting(api, "agent-tls-mode") == "system-store":
            yield from _unready_for_strict(api)


class RestoredLifecycle(GuardLifecycle):
    """Between a restore onto a new cluster and Rancher's first start there, which would overwrite its URL and CA."""

    settings: ServerSettings

    def assess(self, change: Change[ServerSettings]) -> Iterator[Consequence]:
        if change.new and self.online and not self.api.get(SERVER):
            yield from _stranded_agents(None, change.new, self.api)


def _going_back(ran: str, wanted: str) -> Iterator[Consequence]:
    """Upstream rolls back one minor version in place, but from 2.14 to 2.13 only after wiping Rancher off."""
    was, now = numbers(ran)[1], numbers(wanted)[1]
    if any(numbers(ran)) and (abs(was - now) > 1 or (was, now) == (14, 13)):
        yield refusal(
            "version", f"a backup of {wanted} cannot be restored over {ran}; restore it onto a new cluster"
        )


def _newest_patch_first(ran: str, wanted: str) -> Iterator[Consequence]:
    was = numbers(ran)
    newest = releases.NEWEST_PATCH.get(was[:2])
    if newest and was < numbers(newest) and was[:2] < numbers(wanted)[:2]:
        effect = (
            f"Rancher supports going to {wanted} only from the newest patch of {was[0]}.{was[1]}, and this is "
            f"{ran.removeprefix('v')}; go to {newest} or a later patch first, with an `up` of its own"
        )
        yield Consequence(Level.DISRUPTIVE, effect, "version")


def _registry_login(old: ServerSettings | None, new: ServerSettings) -> Iterator[Consequence]:
    """The stack's mirror gives its login to the nodes, or to a vcluster's pods, as well."""
    if new.registry_login == "nobody" or numbers(new.version) >= releases.PASSES_ON_LOGIN:
        return
    fact = (
        f"Rancher {new.version} gives the login only to its own pods, and not to its webhook, Jobs or agents"
    )
    if new.registry_login == "own" and not (old and old.registry_login in (None, "own")):
        way_out = "use 2.15 or later, or give the login to the nodes and take `username` and `password` out"
        yield refusal("registry", f"{fact}; {way_out}")
    else:
        yield Consequence(
            Level.NOTICE, f"{fact}; the nodes of each cluster that it manages need it", "registry"
        )


def _unfit_cluster(new: ServerSettings, api: "Api") -> Iterator[Consequence]:
    if harvester.is_harvester(api):
        yield refusal(
            str(SERVER), "is part of Harvester, which upgrades it; use rancherVcluster for a second one"
        )
        return
    if (manager := agent.server(api)) and not api.get(SERVER):
        yield refusal(
            "cluster", f"is imported into {manager}, whose agent would fight a Rancher; remove it there"
        )
    if dig(api.get(NAMESPACE.ref(SYSTEM_NAMESPACE)), "metadata", "deletionTimestamp"):
        yield refusal(f"Namespace {SYSTEM_NAMESPACE}", "is being deleted; run again once it has gone")
    for ref in () if api.get(WEBHOOK) else filter(api.get, _WEBHOOK_CONFIGURATIONS):
        # https://github.com/rancher/rancher/issues/33988
        yield refusal(str(ref), "is left from an earlier Rancher and would block this one; delete it")
    controllers = api.list(DEPLOYMENT, labels="cluster.x-k8s.io/provider=cluster-api", metadata_only=True)
    for found in map(Ref.of, controllers if new.turtles else ()):
        if found.namespace not in _RANCHERS_CLUSTER_API:
            # https://github.com/rancher/turtles/issues/1848
            yield refusal(
                str(found), "is a Cluster API that Rancher's own would fight; set `features.turtles: false`"
            )


def _adoption(new: ServerSettings, api: "Api") -> Iterator[Consequence]:
    for record in history(api, SYSTEM_NAMESPACE, "rancher")[-1:]:
        if lost := sorted(_keys(record.content().get("config") or {}) - {*new.value_keys}):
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


def _published(api: "Api") -> Mapping[str, str] | None:
    """The URL and CA that the running Rancher gives its agents."""
    url, ca = setting(api, "server-url").rstrip("/"), _fingerprints(setting(api, "cacerts"))
    own = secret_text(api.get(SECRET.ref("tls-rancher", SYSTEM_NAMESPACE)), "tls.crt")
    return {"url": url, "ca": _OWN if own and ca == _fingerprints(own) else ca} if url else None


def _stranded_agents(
    old: ServerSettings | None, new: ServerSettings, api: "Api | None"
) -> Iterator[Consequence]:
    """An agent keeps the URL and CA that it was given: https://github.com/rancher/rancher/issues/50912"""
    applied, now = old and {"url": old.url, "ca": old.ca}, {"url": new.url, "ca": new.ca}
    edited = [key for key in now if not applied or applied[key] != now[key]]
    was = _published(api) if api and edited else applied
    for key in edited:
        if not was or was[key] == now[key]:
            continue
        subject, clusters = "hostname" if key == "url" else "tls", registered_clusters(api) if api else []
        if key == "ca" and new.allow_new_ca:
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
            yield Consequence(Level.DISRUPTIVE, NEW_URL, subject)


class ServerSecretSettings(SetSettings):
    retained: bool = False
    """They stay for a Rancher that outlives the stack."""


class ServerSecretLifecycle(SetLifecycle):
    """For `server_secrets`. What the chart mounts reaches Rancher through the release's values."""

    settings: ServerSecretSettings
    rules = {
        SECRET.kind: {
            "data.*": ASSESSED,
            "data.CATTLE_BOOTSTRAP_PASSWORD": Rule(
                Level.NOTICE,
                "a new bootstrapPassword does not change admin's password; use `content.adminPassword`",
            ),
            "data.HTTP_PROXY": Rule(
                Level.DISRUPTIVE, "a new proxy restarts Rancher; workloads on its clusters keep running"
            ),
            DELETED: HARMLESS,
        }
    }

    def keeps(self, live: Object) -> bool:
        return self.settings.retained or super().keeps(live)

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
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
