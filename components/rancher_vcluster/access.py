"""Reaches the virtual cluster's API from outside: by a port of the host, never through Rancher."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import yaml
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.common.fields import bracketed
from metalfleet.components.rancher_vcluster.host import vip
from metalfleet.components.rancher_vcluster.kinds import RELEASE
from metalfleet.components.rancher_vcluster.volume import RAN
from metalfleet.kube.apply.lifecycle import rollout
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import (
    DEPLOYMENT,
    NAMESPACE,
    NODE,
    POD,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Object,
    condition,
    dig,
    secret_text,
)
from metalfleet.kube.resources.hook import HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_CERTIFIED_NAME = "localhost"
"""vcluster's serving certificate always covers this name, and no address of the host but its own node's."""
_NODES_TRIED = 3


class Where(Settings):
    namespace: str
    address: str | None = None


def credentials(api: "Api", params: Where) -> dict[str, Any]:
    """A kubeconfig that has been seen to work from here."""
    from metalfleet.kube.client.api import Api

    namespace = params.namespace
    _is_running(api, namespace)
    exported = secret_text(api.get(secret := SECRET.ref(f"vc-{RELEASE}", namespace)), "config")
    service = api.get(SERVICE.ref(RELEASE, namespace))
    if not (exported and service):
        raise Pending("the control plane has not exported its kubeconfig")
    cluster, user = kubeconfig.self_contained(exported, secret)
    trust = {
        "certificate-authority-data": cluster["certificate-authority-data"],
        "tls-server-name": _CERTIFIED_NAME,
    }
    failures = []
    for host, port in dict.fromkeys(_endpoints(api, service, params.address)):
        entry = {"server": f"https://{bracketed(host)}:{port}", **trust}
        inner = Api(entry, user)
        inner.patience = 0
        try:
            inner.get(NAMESPACE.ref("kube-system"))
        except Failure as failure:
            failures.append(str(failure).partition(";")[0])
        else:
            return {"kubeconfig": SecretStr(yaml.safe_dump(kubeconfig.single(entry, user, name=RELEASE)))}
    raise Pending(f"{'; '.join(failures)}; open that port, or set vcluster.apiAddress and vcluster.nodePort")


class Run(Where):
    volume: str
    runs: dict[str, str]


class NoteRunHook(HookLifecycle):
    """Once the API answers, notes on the volume what wrote to it: that outlives this stack's state."""

    settings: Run

    def on_apply(self) -> list[str]:
        return [
            f"annotates {VOLUME_CLAIM.ref(self.settings.volume, self.settings.namespace)} with the versions that run"
        ]

    def apply(self) -> None:
        credentials(self.api, self.settings)
        note = {"metadata": {"annotations": {RAN: json.dumps(self.settings.runs, sort_keys=True)}}}
        self.api.patch(VOLUME_CLAIM.ref(self.settings.volume, self.settings.namespace), note)


def _endpoints(api: "Api", service: Object, address: str | None) -> Iterator[tuple[str, int]]:
    """Those that outlast a node come first."""
    port = next(each for each in service["spec"]["ports"] if each["name"] == "https")
    if address := address or vip(api):
        yield address, port["nodePort"]
        return
    yield str(urlsplit(api.server).hostname), port["nodePort"]
    nodes = [node for node in api.list(NODE) if condition(node, "Ready").get("status") == "True"]
    for node in nodes[:_NODES_TRIED]:
        for each in dig(node, "status", "addresses", default=[]):
            if each["type"] in ("ExternalIP", "InternalIP"):
                yield each["address"], port["nodePort"]


def _is_running(api: "Api", namespace: str) -> None:
    # With its data in etcd, the control plane is a Deployment.
    workload = api.get(STATEFUL_SET.ref(RELEASE, namespace)) or api.get(DEPLOYMENT.ref(RELEASE, namespace))
    if workload is None:
        raise Pending(f"there is no control plane in namespace {namespace}")
    if not rollout(workload).done:
        pods = api.list(POD, namespace, labels=f"app=vcluster,release={RELEASE}")
        raise Pending("; ".join(["the control plane is starting", *filter(None, map(_trouble, pods))]))


def _trouble(pod: Object) -> str:
    """Why a pod does not run, in the scheduler's or the kubelet's words."""
    reasons = [condition(pod, "PodScheduled").get("message")]
    for part in ("initContainerStatuses", "containerStatuses"):
        for each in dig(pod, "status", part, default=[]):
            waiting = dig(each, "state", "waiting", default={})
            reasons += [waiting.get("message"), dig(each, "lastState", "terminated", "reason")]
    return ", ".join(filter(None, reasons))
