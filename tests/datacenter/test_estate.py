"""An estate that was there before the stack: cert-manager, Rancher and a user, a guest, a hub and spokes."""

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.harvester_mcm.kinds import IMAGE, MACHINE_CONFIG, VM
from metalfleet.components.ocm_fleet.kinds import HUB, MANAGED_CLUSTER, SPOKE
from metalfleet.components.rancher import kinds
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.objects import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    SERVICE_ACCOUNT,
    Kind,
    Ref,
    merge,
)
from support import harvester_mcm, ocm_fleet
from support.direct import DirectStack
from support.harvester_mcm import guest, pool
from support.rancher import run_rancher
from support.settings import on

pytestmark = pytest.mark.long

USER = {"username": "dave", "password": SecretStr("s3cret-of-dave")}
WEB = guest("web", pool("servers"), pool("workers", roles=["worker"]))
ADOPTED = {"name": "web", "id": kinds.cluster_id("web"), "kubernetesVersion": WEB["kubernetesVersion"]}
SPOKES = [{"name": "web", "cluster": "web", "server": "https://web.example.com"}, ocm_fleet.spoke("edge")]
KINDS = (DEPLOYMENT, kinds.USER, kinds.PROVISIONING_CLUSTER, MACHINE_CONFIG, HUB, SPOKE, MANAGED_CLUSTER, VM)
RBAC = [
    Kind("rbac.authorization.k8s.io/v1", kind)
    for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
]


class Estate:
    def __init__(self, sandbox, mgmt, harvester):
        self.mgmt, self.harvester = mgmt, harvester
        self.config = {
            **on(sandbox, mgmt=mgmt, harvester=harvester),
            **ocm_fleet.fleet(*SPOKES),
            "harvesterMcm": harvester_mcm.settings(WEB),
        }
        run_rancher(mgmt)
        DirectStack(sandbox).up(self.config)
        self._disown()
        mgmt.api.apply(kinds.USER.new("u-dave", username="dave"), manager="somebody")
        self.config["harvesterMcm"]["content"] = {"users": [USER]}
        self.stack, self.before = DirectStack(sandbox), self.identities()

    def _disown(self):
        """As if somebody else had made it all."""
        for api in (self.mgmt.api, self.harvester.api):
            custom = [
                Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"])
                for spec in (crd["spec"] for crd in api.list(CRD))
                for version in spec["versions"]
                if version["storage"]
            ]
            for kind in (*custom, NAMESPACE, SECRET, CONFIG_MAP, SERVICE_ACCOUNT, *RBAC):
                for obj in api.list(kind, labels=OWNER, metadata_only=True):
                    api.patch(Ref.of(obj), {"metadata": {"labels": {OWNER: None}}})

    def identities(self):
        """A rebuilt object has another UID, and an edited workload or guest another `spec`."""
        found = [obj for each in (self.mgmt, self.harvester) for kind in KINDS for obj in each.api.list(kind)]
        return {Ref.of(obj): (obj["metadata"]["uid"], obj.get("spec")) for obj in found}

    def with_guest(self, **fields):
        return merge(self.config, {"harvesterMcm": {"adoptedGuests": [ADOPTED | fields]}})


@pytest.fixture(scope="module")
def estate(sandbox, start_cluster):
    return Estate(sandbox, start_cluster(), start_cluster("harvester"))


def test_each_part_is_refused_by_name_until_it_is_adopted_and_none_is_rebuilt(estate):
    spokes = [{**spoke, "adopt": True, "namespace": f"ocm-spoke-{spoke['name']}"} for spoke in SPOKES]
    [image] = estate.harvester.api.list(IMAGE)
    named = [each | {"image": f"default/{image['metadata']['name']}"} for each in WEB["pools"]]
    remedies = {
        "cert-manager/cert-manager: exists already": {"ocmFleet": {"certManager": {"adopt": True}}},
        "Hub ocm-hub/hub: exists already": {"ocmFleet": {"adopt": True}},
        "Spoke ocm-spoke-edge/edge": {"ocmFleet": {"spokes": spokes}},
        "cluster harvester: is imported": {"harvesterMcm": {"importedAs": kinds.cluster_id("harvester")}},
        "harvester: exists already": {"harvesterMcm": {"uiExtension": {"existing": True}}},
        "default/vlan100: exists already": {
            "harvesterMcm": {"networks": [harvester_mcm.NETWORK | {"adopt": True}]}
        },
        "VirtualMachineImage default/": {"harvesterMcm": {"images": [], "guests": [guest("web", *named)]}},
        "`adoptedGuests`": {"harvesterMcm": {"guests": [], "adoptedGuests": [ADOPTED]}},
        "user dave: exists already; set `id: u-dave`": {
            "harvesterMcm": {"content": {"users": [{"username": "dave", "id": "u-dave"}]}}
        },
    }
    while remedies:
        with pytest.raises(Failure) as refused:
            estate.stack.preview(estate.config)
        answered = [phrase for phrase in remedies if phrase in str(refused.value)]
        assert answered, refused.value
        estate.config = merge(estate.config, remedies.pop(answered[0]))
    estate.stack.up(estate.config)
    assert estate.identities() == estate.before
    assert estate.stack.preview(estate.config) == {}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"id": "c-m-wrong"}, f"set `id: {ADOPTED['id']}`"),
        ({"quantities": {"worker": 2}}, "has no pool worker; did you mean workers?"),
        ({"quantities": {"servers": 0}}, "would have 0 etcd machines"),
        ({"kubernetesVersion": "v1.34.1+rke2r1"}, "is a downgrade"),
    ],
)
def test_an_adopted_guest_refuses_what_does_not_fit_it(estate, fields, reason):
    with pytest.raises(Failure, match=reason):
        estate.stack.preview(estate.with_guest(**fields))


def test_an_adopted_guest_is_scaled_and_upgraded_in_place(estate):
    before = estate.mgmt.events("guest/web")
    estate.stack.up(estate.with_guest(quantities={"workers": 2}, kubernetesVersion="v1.36.3+rke2r1"))
    estate.stack.up(estate.with_guest(kubernetesVersion="v1.36.3+rke2r1"))
    [added] = estate.mgmt.events("guest/web")[len(before) :]
    assert added.startswith("created web-workers-")
    assert (
        harvester_mcm.provisioning_cluster(estate.mgmt, "web")["spec"]["kubernetesVersion"]
        == "v1.36.3+rke2r1"
    )


def test_everything_outlives_the_stack(estate):
    estate.config = merge(estate.config, {"ocmFleet": {"hub": {"protect": False}}})
    estate.stack.up(estate.with_guest(kubernetesVersion="v1.36.3+rke2r1"))
    before = estate.identities()
    estate.stack.destroy()
    assert estate.identities() == before
