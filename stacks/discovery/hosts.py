"""Metal3 and its hosts. Each BMC's login stays in the Secret that has it."""

from collections import defaultdict

from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.lifecycle import HostLifecycle
from metalfleet.components.bare_metal.hosts.marks import DETACHED
from metalfleet.components.bare_metal.hosts.objects import host_objects
from metalfleet.components.cluster_api.kinds import IP_POOL
from metalfleet.components.common.metal3 import HOST, IRONIC
from metalfleet.kube.objects import Kind, Object, annotation, dig
from metalfleet.stacks.discovery.survey import (
    Data,
    Survey,
    filled,
    has_secret_url,
    name_of,
    picked,
    users_labels,
)

_CLUSTERS = [Kind(f"cluster.x-k8s.io/{version}", "Cluster") for version in ("v1beta2", "v1beta1")]


def _host(live: Object) -> Data:
    spec = live["spec"]
    host: Data = {"name": name_of(live), "state": "running" if spec.get("externallyProvisioned") else "new"}
    host["bmc"] = picked(spec.get("bmc"), "address credentialsName disableCertificateVerification")
    host |= picked(spec, "bootMACAddress bootMode architecture description rootDeviceHints")
    host |= filled({"labels": users_labels(live, "cluster.x-k8s.io"), "spec": picked(spec, "inspectionMode")})
    if host["state"] == "running":
        return host | ({} if annotation(live, DETACHED) is not None else {"attach": True})
    host |= picked(spec, "disablePowerOff")
    if spec.get("automatedCleaningMode", "metadata") == "metadata":
        host["cleaning"] = True
    # An image that the inventory does not name stays too, as it is not the stack's.
    if host.get("rootDeviceHints") and not spec.get("consumerRef"):
        host |= filled({"image": filled(spec.get("image") or {})})
    return host


def hosts_by_namespace(survey: Survey) -> dict[str, list[Data]]:
    found = defaultdict(list)
    for live in survey.all(HOST):
        host, namespace = _host(live), live["metadata"]["namespace"]
        if has_secret_url(host.get("image")):
            del host["image"]
        args = survey.valid(live, Host, host | {"adopt": True})
        if args and survey.matches(live, host_objects(args, namespace, movable=False), HostLifecycle):
            found[namespace].append(host)
            if args.cleaning:
                survey.note(live, "has `cleaning: true`, as Metal3 wipes its disks already on deprovisioning")
    for ironic in survey.all(IRONIC):
        survey.note(ironic, "is used as it is, with Metal3's operators (`mode: existing`)")
    return dict(found)


def leave_cluster_api(survey: Survey) -> None:
    for cluster in next(filter(None, map(survey.all, _CLUSTERS)), []):
        # Rancher has one for each guest.
        if dig(cluster, "spec", "controlPlaneRef", "kind") != "RKEControlPlane":
            survey.leave(cluster, "a Cluster API cluster cannot be adopted; its hosts stay claimed by it")
    survey.leave_all(IP_POOL, "stays as it is, for the Cluster API cluster that uses it")
