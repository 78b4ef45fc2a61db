"""What a stack has beside its components."""

from support.key_examples.bare_metal import metal
from support.key_examples.base import ROOT_PEM, SECRET, Example
from support.key_examples.cluster_api import self_managed
from support.key_examples.harvester import GUEST, IMAGES, NETWORKS
from support.key_examples.ocm import OCM, fleet, spoke
from support.key_examples.rancher import harvester, vcluster

MIRROR = {
    "registry": {"host": "registry.example.com:5000", "ca": ROOT_PEM, "username": "puller", "password": SECRET},
    "bundle": "bundle", "bundleUrl": "http://files.example.com", "airGapped": True, "inside": ["example.com"],
}  # fmt: skip
SHARED = tuple(MIRROR)
STACK = {
    "clusters": Example(
        metal(mode="existing", cluster="mgmt") | {"clusters": {"mgmt": {"kubeconfig": "mgmt"}, "theirs": {"stack": "org/project/one"}}},
        ("clusters", "bareMetal.cluster"),
        ({"clusters": {"mgmt": {"kubeconfig": "other"}}}, {"bareMetal/cluster": "theirs"}),
    ),
    "a shared file": Example(metal(mode="existing") | {"include": ["shared/site1.yaml"]}, "include"),
    "a cluster of another stack": Example(metal(mode="existing") | {"clusters": {"mgmt": {"stack": "org/project/one", "output": "a"}}}, "clusters"),
    "bare metal behind an air gap": Example(metal() | MIRROR, SHARED),
    "Cluster API behind an air gap": Example(self_managed("docker") | MIRROR, SHARED),
    "a virtual cluster behind an air gap": Example(vcluster() | MIRROR, SHARED),
    "guests behind an air gap": Example(harvester(guests=[GUEST], images=IMAGES, networks=NETWORKS) | MIRROR, SHARED),
    "a hub behind an air gap": Example(
        fleet(registryLogin="nodes", spokes=[spoke("a")]) | MIRROR,
        SHARED,
        ({f"{OCM}/registryLogin": None, "registry/username": None, "registry/password": None},),
    ),
}  # fmt: skip
