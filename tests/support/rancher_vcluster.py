"""Small RancherVcluster configurations, and every disruptive edit to one."""

from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.components.rancher_vcluster.kinds import RELEASE
from metalfleet.kube.objects import SECRET, SERVICE, VOLUME_CLAIM, Ref, merge, secret_text
from metalfleet.sandbox.systems.vcluster import inner_name

PASSWORD = "004815162342108"
"""All digits, which YAML would read as a number."""
CLAIM = VOLUME_CLAIM.ref(f"data-{RELEASE}-0", RELEASE)
ETCD_CLAIM = VOLUME_CLAIM.ref(f"data-{RELEASE}-etcd-0", RELEASE)


def settings(*edits, **keys):
    """The value of `rancherVcluster`."""
    result = {"hostname": "rancher.localhost", "bootstrapPassword": SecretStr(PASSWORD)}
    for edit in (*edits, keys):
        result = merge(result, edit)
    return result


def virtual_cluster(sandbox, host, claim=CLAIM):
    """The API server that stands for the virtual cluster, reached without the product's help."""
    return sandbox.cluster(inner_name(host.api.get(claim)))


def keys_of(host, namespace=RELEASE):
    """The virtual cluster's key; None if it has gone, or is about to go with its owner."""
    secret = host.api.get(SECRET.ref(f"{RELEASE}-certs", namespace))
    for owner in secret["metadata"].get("ownerReferences", ()) if secret else ():
        if not host.api.get(Ref(owner["apiVersion"], owner["kind"], owner["name"], namespace)):
            return None
    return secret_text(secret, "sa.key")


def give_keys_to_the_service(host, namespace=RELEASE):
    """As vcluster makes them, and as a stack that has not looked after them left them."""
    uid = host.api.get(SERVICE.ref(RELEASE, namespace))["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Service", "name": RELEASE, "uid": uid}
    host.api.patch(SECRET.ref(f"{RELEASE}-certs", namespace), {"metadata": {"ownerReferences": [owner]}})


def _edits():
    older = {"version": "2.14.0", "vcluster": {"kubernetesVersion": "v1.34.2"}}
    base = settings(older, cluster="mgmt", verifyUrl=False, storage={"deleteOnRemoval": True})

    def edit(**keys):
        return {"rancherVcluster": merge(base, keys)}

    rows = [
        ("upgrade Rancher", edit(version="2.15.0"), Level.IRREVERSIBLE, "from 2.14.0 to 2.15.0"),
        ("upgrade Kubernetes", edit(vcluster={"kubernetesVersion": "v1.35.4"}), Level.IRREVERSIBLE, "to v1.35.4"),
        ("more memory", edit(vcluster={"memoryGib": 12}), Level.DISRUPTIVE, "restarts its control plane"),
        ("a larger volume", edit(storage={"sizeGib": 40}), Level.IRREVERSIBLE, "grows from 20Gi to 40Gi"),
        ("a new hostname", edit(hostname="other.localhost"), Level.DISRUPTIVE, "changes for every browser"),
        ("disable", edit(enabled=False), Level.DISRUPTIVE, "nobody can log in"),
        ("remove with its data", {}, Level.DESTRUCTIVE, "all of Rancher's data"),
    ]  # fmt: skip
    return [(title, edit(), after, level, phrase) for title, after, level, phrase in rows]


EDITS = _edits()
