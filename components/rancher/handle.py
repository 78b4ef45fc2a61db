"""A Rancher that works, however it was installed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.components.common.certificates import blocks
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.ping import ping
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.components.rancher.settings import SettingLifecycle, setting_members
from metalfleet.kube.apply.lifecycle import rollout
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import NAMESPACE, Kind, Ref, without_none
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_KINDS = (kinds.SETTING, kinds.USER, kinds.PROJECT, kinds.GLOBAL_BINDING, kinds.PROVISIONING_CLUSTER)


@dataclass(frozen=True)
class RunningRancher:
    cluster: Cluster
    """Where it runs."""
    url: pulumi.Output[str]
    ca: pulumi.Output[str]
    """PEM text; empty when its certificate is publicly trusted."""
    ready: pulumi.Resource
    """What to come after."""
    address: pulumi.Input[str] | None = None
    """Where this machine connects in place of what the hostname resolves to."""
    is_restored: bool = False
    """It comes from a backup, so its clusters have their agents already."""


@dataclass(frozen=True)
class Managed:
    """A cluster that a Rancher manages."""

    id: str
    """Rancher's id for it, such as `c-m-1a2b3c4d`; see `kinds.cluster_id`."""
    cluster: Cluster
    ready: pulumi.Resource


class Expected(Settings):
    """What is None may be anything."""

    url: Any = None
    ca: Any = None
    publishes: bool | None = None
    version: str | None = None
    needs: list[Kind] = []
    verify: bool = False
    """Whether it must answer `/ping`, at `address` if that is given."""
    address: Any = None


def await_rancher(
    name: str,
    *,
    cluster: Cluster,
    parent: pulumi.Resource,
    after: After = (),
    server: RancherServerArgs | None = None,
    set_url: pulumi.Input[str] | None = None,
    triggers: Sequence[pulumi.Input[Any]] = (),
    needs: Sequence[Kind] = (),
    address: pulumi.Input[str] | None = None,
    verify_url: bool = True,
    timeout: int = 1200,
) -> RunningRancher:
    """Wait until a Rancher with multi-cluster management is ready, and read its URL and CA.

    :param server: What it is being installed with. The wait goes on until that version, URL and CA are live.
    :param set_url: Written to `server-url` first, for a Rancher that has none.
    :param triggers: Wait again when one of these changes. The URL and CA stay known meanwhile.
    :param needs: Further kinds that it must serve.
    :param address: Where to connect in place of what the hostname resolves to.
    :param verify_url: False to skip asking the URL for `/ping`.
    """
    identity: dict[str, Any] = {"url": set_url}
    version = None
    if server:
        identity = {"url": server.url, "ca": server.tls.ca, "publishes": server.tls.publishes_ca}
        version = server.chart_version if server.runs_chart_version else None
        verify_url, timeout = verify_url and server.verify_url, server.timeout
    if set_url is not None:
        members = setting_members({"server-url": set_url})
        url_set = cluster.objects(
            f"{name}-url", members, parent=parent, after=after, lifecycle=SettingLifecycle, patch=True
        )
        after = [url_set]
    expected = {"version": version, "needs": [*needs], "address": address, "verify": verify_url}
    ready = cluster.wait(
        f"{name}-ready",
        is_ready,
        Expected(**without_none(identity | expected)),
        what="Rancher",
        parent=parent,
        after=after,
        triggers=triggers,
        recheck=is_ready,
        timeout=timeout,
    )
    found = cluster.wait(
        f"{name}-identity",
        read_identity,
        Expected(**without_none(identity)),
        what="Rancher's URL and CA",
        parent=parent,
        after=[ready],
        recheck=read_identity,
    )
    return RunningRancher(cluster, found.value("url"), found.value("ca"), ready, address)


def _running(api: "Api", ref: Ref) -> None:
    deployment = api.get(ref)
    if deployment is None:
        raise Pending(f"{ref} does not exist yet")
    state = rollout(deployment)
    if not state.done:
        raise Pending(f"{ref} is {state.phase}{f': {state.message}' if state.message else ''}")


def is_ready(api: "Api", params: Expected) -> None:
    """Helm's success says little: the server makes its CRDs and installs its system charts afterwards."""
    _running(api, kinds.SERVER)
    running = kinds.setting(api, "server-version").removeprefix("v")
    if params.version not in (None, running):
        raise Pending(f"it reports version {running or 'none'}, not {params.version}")
    for kind in (*_KINDS, *params.needs):
        if not api.serves(kind):
            raise Pending(f"it does not serve {kind.kind} yet, which needs {kinds.MULTI_CLUSTER} to be on")
    if not api.get(kinds.ADMIN_CREATED):
        raise Pending("it has not made its first admin yet")
    _running(api, kinds.WEBHOOK)
    if not api.get(NAMESPACE.ref(kinds.FLEET_DEFAULT)):
        raise Pending(f"Namespace {kinds.FLEET_DEFAULT} does not exist yet")
    found = read_identity(api, params)
    if params.verify:
        ping(api, found["url"], found["ca"], params.address)


def read_identity(api: "Api", params: Expected) -> dict[str, str]:
    url, ca = kinds.setting(api, "server-url").rstrip("/"), kinds.setting(api, "cacerts")
    if params.url not in (None, url):
        raise Pending(f"its server-url is {url or 'empty'}, not {params.url}")
    if not url.startswith("https://"):
        raise Failure("Rancher has no https:// URL for agents to dial; set its `server-url` setting")
    if params.publishes not in (None, bool(ca)) or blocks(params.ca or ca).keys() != blocks(ca).keys():
        raise Pending("it does not publish the expected CA yet")
    return {"url": url, "ca": ca}
