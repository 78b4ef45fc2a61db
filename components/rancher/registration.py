"""Puts Rancher's agent on a cluster and takes it off again.

The registration URL holds a token that Rancher rotates. So each Hook reads it afresh from
Rancher's cluster, and it is never an input, an output or part of a message.
"""

from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import RefusalError, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.yaml_reading import Limits, YamlError, load_all
from metalfleet.components.common.certificates import blocks
from metalfleet.components.rancher import agent, harvester, kinds, web
from metalfleet.components.rancher.backup.history import former_clusters
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.lifecycle import rollout
from metalfleet.kube.client.connection import client, uid_of
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import (
    CLUSTER_ROLE_BINDING,
    NAMESPACE,
    SECRET,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    is_true,
    secret_text,
)
from metalfleet.kube.resources.hook import HOOK_KIND, HookLifecycle, scrubbing

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_PLACEHOLDER = "{token}"
_ADDED_CA = "metalfleet.io/added-ca"
"""Annotation: what was added to `additional-ca`, and so may be taken out again."""
_NAMESPACE_FINALIZER = "controller.cattle.io/namespace-auth"
_ADMIN_BINDING = CLUSTER_ROLE_BINDING.ref("cattle-admin-binding")
_MARKER = "metalfleet-registration"
_CLUSTER_ID = "metalfleet.io/rancher-cluster"
"""Annotation on the agent's namespace: the id under which the cluster was registered."""
_CONNECTING = "metalfleet.io/connecting"
"""Annotation there too: an agent was asked for, and no run has seen it connect."""
_MOVED_FROM = "metalfleet.io/rancher-moved-from"
"""Annotation there too: the uids of the clusters that the agent's Rancher ran on before it was restored elsewhere."""
_NAMESPACE = NAMESPACE.ref(kinds.SYSTEM_NAMESPACE)


class Registration(Settings):
    rancher: dict[str, Any]
    """How to reach Rancher's cluster."""
    address: Any = None
    """Where to connect in place of what Rancher's hostname resolves to."""
    id: str
    harvester: bool
    waits: bool = True
    """False for a site, which is left once it has been told where to dial in."""


def removals(*, is_harvester: bool) -> list[str]:
    """The writes of `leave`."""
    return [
        *[f"empties {harvester.REGISTRATION}, and takes Rancher's CA out of {harvester.ADDITIONAL_CA}"]
        * is_harvester,
        f"deletes {agent.AGENT}, its Secrets and {_ADMIN_BINDING}",
        f"takes the finalizer {_NAMESPACE_FINALIZER} off every Namespace",
    ]


class DeregisterHook(HookLifecycle):
    """Removes what Rancher's own clean-up left. The manifest's namespace stays: Harvester needs it."""

    settings: Registration
    rules = {HOOK_KIND.kind: {DELETED: HARMLESS}}
    """It acts only once the import has gone, which is judged by itself."""

    def on_delete(self) -> list[str]:
        return removals(is_harvester=self.settings.harvester)

    def apply(self) -> None:
        _may_register(self.api, client(self.settings.rancher), self.settings.id)

    def delete(self) -> None:
        rancher = client(self.settings.rancher)
        if record := rancher.get(kinds.MANAGEMENT_CLUSTER.ref(self.settings.id)):
            if dig(record, "metadata", "deletionTimestamp"):
                raise Pending("Rancher is still removing the cluster")
            return  # The import was adopted, and stays.
        home = uid_of(rancher)
        leave(self.api, self.settings.id, _url(rancher), is_harvester=self.settings.harvester, home=home)
        _await_clean_up(self.api)


class RegisterHook(HookLifecycle):
    settings: Registration

    def on_apply(self) -> list[str]:
        how = "applies Rancher's manifest for its agent"
        if self.settings.harvester:
            how = (
                f"adds Rancher's CA to {harvester.ADDITIONAL_CA} and its URL to {harvester.REGISTRATION}; "
                f"before Harvester 1.7.2, {how}"
            )
        return [f"annotates Namespace {kinds.SYSTEM_NAMESPACE}", f"unless the cluster is connected, {how}"]

    def verify(self) -> None:
        """A cluster that is merely disconnected, such as a site that is offline, does not hold up a run."""
        if not agent.server(self.api) or annotation(self.api.get(_NAMESPACE), _CONNECTING):
            raise Pending(f"{agent.AGENT} is missing, or has never connected")

    def apply(self) -> None:
        _register(self.api, self.settings)


def _await_clean_up(api: "Api") -> None:
    """A minute after an import has gone, a Job deletes the agent's namespace, unless the cluster is a Harvester."""
    for job in api.list(kinds.JOB, "default", labels="cattle.io/creator=norman"):
        is_over = is_true(job, "Failed") or is_true(job, "Complete")
        if job["metadata"]["name"].startswith("cattle-cleanup") and not (
            is_over or harvester.is_harvester(api)
        ):
            raise Pending(f"Rancher is cleaning up after an import; if {Ref.of(job)} cannot run, delete it")


def _may_register(api: "Api", rancher: "Api", id_: str) -> None:
    if uid_of(api) == uid_of(rancher):
        raise _not_importable("Rancher runs on this very cluster and knows it as `local`; do not import it")
    server = harvester.imported_into(api)
    if server and server.rstrip("/") != _url(rancher):
        raise _not_importable(f"the cluster is imported into {server}; remove it there first")
    if server and not (registered_as(api) == id_ or rancher.get(kinds.MANAGEMENT_CLUSTER.ref(id_))):
        raise _not_importable(f"this Rancher does not know the cluster as {id_}; give the id that it has")
    _await_clean_up(api)
    if dig(api.get(_NAMESPACE), "metadata", "deletionTimestamp"):
        raise Pending(f"Namespace {kinds.SYSTEM_NAMESPACE} of an earlier import is still being deleted")


def _not_importable(reason: str) -> RefusalError:
    return RefusalError(refusal("the import", reason))


def _url(rancher: "Api") -> str:
    return kinds.setting(rancher, "server-url").rstrip("/")


def _register(api: "Api", settings: Registration) -> None:
    rancher, id_ = client(settings.rancher), settings.id
    record = rancher.get(kinds.MANAGEMENT_CLUSTER.ref(id_))
    if (former := former_clusters(rancher)) and registered_as(api) == id_:
        _annotate(api, _NAMESPACE, _MOVED_FROM, ",".join(sorted(former | _moved_from(api))))
    unmet = [name for name in ("Connected", "Ready") if condition(record, name).get("status") != "True"]
    # The conditions outlast an agent that was deleted.
    runs = dig(api.get(agent.AGENT), "status", "availableReplicas")
    if not unmet and runs and (server := agent.server(api)):
        if server.rstrip("/") == _url(rancher) and registered_as(api) is None:
            # Harvester's installer registered it. Without the mark, removal would leave the agent behind.
            _annotate(api, _NAMESPACE, _CLUSTER_ID, id_)
        _annotate(api, _NAMESPACE, _CONNECTING, None)
        return
    _may_register(api, rancher, id_)
    url, token = manifest_url(rancher, id_)
    ca = kinds.setting(rancher, "cacerts")
    # Before 1.7.2 Harvester downloads with no TLS check, so it is then given the manifest like any cluster.
    verifies = dig(api.get(harvester.REGISTRATION), "default", default="").startswith("{")
    marked = registered_as(api) == id_
    if not marked:
        api.apply(NAMESPACE.new(kinds.SYSTEM_NAMESPACE, annotations={_CLUSTER_ID: id_}), manager=_MARKER)
    if not agent.server(api):
        _annotate(api, _NAMESPACE, _CONNECTING, "true" if settings.waits else None)
    with scrubbing([url, token]):
        if settings.harvester and verifies:
            _tell_harvester(api, url, ca)
            if settings.waits:
                _configured(api, harvester.REGISTRATION)
        elif not (marked and agent.server(api)):
            _apply_manifest(api, url, ca, settings.address)
    if not settings.waits:
        return
    said = "; ".join(filter(None, (condition(record, name).get("message") for name in unmet)))
    raise Pending(
        f"Rancher does not report it connected{f' ({said})' if said else ''}; its pods must resolve and reach "
        f"{_url(rancher)}, so see the log of {agent.AGENT}"
    )


def registered_as(api: "Api") -> Any:
    return annotation(api.get(_NAMESPACE), _CLUSTER_ID)


def _moved_from(api: "Api") -> set[str]:
    return {*filter(None, (annotation(api.get(_NAMESPACE), _MOVED_FROM) or "").split(","))}


def _annotate(api: "Api", ref: Ref, key: str, value: str | None) -> None:
    api.patch(ref, {"metadata": {"annotations": {key: value}}})


def manifest_url(rancher: "Api", id_: str) -> tuple[str, str]:
    """The URL, and the token in it."""
    status = dig(rancher.get(kinds.REGISTRATION_TOKEN.ref("default-token", id_)), "status", default={})
    url, token = status.get("manifestUrl"), status.get("token")
    if name := status.get("tokenSecretName"):
        # The URL then holds a placeholder: https://github.com/rancher/rancher/issues/55924
        token = secret_text(rancher.get(SECRET.ref(name, id_)), "token")
    if not (url and token):
        raise Pending("Rancher has not issued a registration token yet")
    return url.replace(_PLACEHOLDER, token), token


def _apply_manifest(api: "Api", url: str, ca: str, address: str | None) -> None:
    if not (address or web.resolves(url)):
        raise Failure(
            "this machine must download the agent from Rancher, but cannot resolve Rancher's hostname"
        )
    try:
        objects = load_all(web.download(url, ca, address), Limits())
    except YamlError:
        objects = []
    if not objects or not all(dig(each, "metadata", "name") for each in objects):
        raise Failure("Rancher's URL does not serve the agent's manifest; check what stands in front of it")
    # Rancher applies these itself from now on, so they belong to no set. The agent counts as proof of the rest.
    for obj in sorted(objects, key=lambda each: Ref.of(each) == agent.AGENT):
        api.apply(obj, manager="metalfleet-import")


def _tell_harvester(api: "Api", url: str, ca: str) -> None:
    """Harvester downloads the manifest itself."""
    current = api.get(harvester.REGISTRATION) or {}
    if harvester.registration_url(api) == url:
        if harvester.setting_state(current).done and not agent.server(api):
            # Harvester does not act on the same value twice.
            _annotate(api, harvester.REGISTRATION, harvester.HASH, None)
    else:
        refuse(harvester.upgrade_refusals(api))
        _trust(api, ca)
        api.patch(harvester.REGISTRATION, {"value": harvester.verified(url)})


def _configured(api: "Api", ref: Ref) -> None:
    state = harvester.setting_state(api.get(ref) or {})
    if not state.done:
        raise Pending(f"Harvester's {ref} is {state.phase}{f': {state.message}' if state.message else ''}")


def _trust(api: "Api", ca: str) -> None:
    """Add Rancher's CA to the bundle that Harvester has, and wait until its server has restarted with it."""
    if not ca:
        return
    setting = api.get(harvester.ADDITIONAL_CA) or {}
    bundle = setting.get("value", "")
    if missing := [text for key, text in blocks(ca).items() if key not in blocks(bundle)]:
        added = "\n".join(missing)
        _write_bundle(api, setting, f"{bundle.rstrip()}\n{added}\n".lstrip(), added)
    _configured(api, harvester.ADDITIONAL_CA)
    if (server := api.get(harvester.SERVER)) and not rollout(server).done:
        raise Pending(f"{harvester.SERVER} is restarting to trust Rancher's CA")


def _write_bundle(api: "Api", setting: Object, bundle: str, added: str | None) -> None:
    api.patch(Ref.of(setting), {"value": bundle, "metadata": {"annotations": {_ADDED_CA: added}}})


def leave(api: "Api", id_: str, url: str, *, is_harvester: bool, home: str | None) -> None:
    """The cluster's own side of leaving the Rancher at `url`, which need not be running.

    :param home: The uid of that Rancher's cluster.
    """
    if home in _moved_from(api):
        return  # The agent serves a restored copy now, which has the same URL and ids.
    server = harvester.imported_into(api)
    if registered_as(api) != id_ or (server and server.rstrip("/") != url):
        return  # It was never registered from here, or has been imported again since.
    if is_harvester:
        _untell_harvester(api)
    api.delete(agent.AGENT)
    api.delete(_ADMIN_BINDING)
    for secret in map(Ref.of, api.list(SECRET, kinds.SYSTEM_NAMESPACE, metadata_only=True)):
        if secret.name.startswith(agent.CREDENTIALS_PREFIX):
            api.delete(secret)
    for namespace in api.list(NAMESPACE, metadata_only=True):
        # Nothing is left to lift it: https://github.com/harvester/harvester/issues/8321
        metadata = namespace["metadata"]
        if _NAMESPACE_FINALIZER in metadata.get("finalizers", ()):
            rest = [each for each in metadata["finalizers"] if each != _NAMESPACE_FINALIZER]
            api.patch(Ref.of(namespace), {"metadata": {"finalizers": rest}})
    marks = dict.fromkeys((_CLUSTER_ID, _CONNECTING, _MOVED_FROM))
    api.patch(_NAMESPACE, {"metadata": {"annotations": marks}})


def _untell_harvester(api: "Api") -> None:
    if harvester.registration_url(api):
        refuse(harvester.upgrade_refusals(api))
        api.patch(harvester.REGISTRATION, {"value": ""})
    setting = api.get(harvester.ADDITIONAL_CA) or {}
    if added := annotation(setting, _ADDED_CA):
        bundle = setting.get("value", "")
        for key in blocks(added).keys() & blocks(bundle).keys():
            bundle = bundle.replace(blocks(bundle)[key], "")
        _write_bundle(api, setting, f"{bundle.strip()}\n".lstrip(), None)
