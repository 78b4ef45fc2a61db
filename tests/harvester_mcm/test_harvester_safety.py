"""What the real engine says of edits that lose data, under a Rancher whose hostname does not resolve."""

import json

import pytest
from pydantic import SecretStr

from metalfleet.automation import Stack
from metalfleet.base.consequence import Level
from metalfleet.components.harvester_mcm.kinds import VM
from metalfleet.kube.objects import encode, merge
from metalfleet.review.markdown import markdown
from metalfleet.review.model import Field
from metalfleet.review.revisions import compare
from support.harvester_mcm import INSTALLER, REPO, guest, pool, settings
from support.rancher import run_rancher
from support.reviews import Repository, assert_found
from support.settings import on

PROTECTING = """
import pulumi

from metalfleet.stacks.program import main


def protect(resource):
    if resource.type_ == "metalfleet:index:HarvesterMcm":
        opts = pulumi.ResourceOptions.merge(resource.opts, pulumi.ResourceOptions(protect=True))
        return pulumi.ResourceTransformationResult(resource.props, opts)


pulumi.runtime.register_stack_transformation(protect)
main()
"""
WEB = guest(
    "web",
    pool("servers"),
    pool("workers", roles=["worker"], quantity=2),
    kubernetesVersion="v1.35.8+rke2r2",
    labels=REPO["selector"],
    protect=False,
)
OTHER_DISK = {**INSTALLER, "nodes": [{**INSTALLER["nodes"][0], "device": "/dev/sdb"}, INSTALLER["nodes"][1]]}


def fields(review):
    return [field for change in review.changes if change.kind == "InstallerFiles" for field in change.fields]


def test_nothing_that_loses_data_passes_for_harmless(sandbox, new_project, harvester, cluster):
    def config(web=WEB, installer=INSTALLER, **keys):
        value = settings(web, installer=installer, content={"gitRepos": [REPO]}, **keys)
        value["uiExtension"] = {"existing": True}
        return {**on(sandbox, harvester=harvester, mgmt=cluster), "harvesterMcm": value}

    run_rancher(cluster, hostname="rancher.invalid")
    project = new_project(program=PROTECTING)
    cluster.set_fault("Ingress/rancher", "down")
    assert "answers 503" in project.up(config(timeout=3), fails=True)
    cluster.set_fault("Ingress/rancher", None)
    project.up(config())
    assert cluster.events("system-agent/harvester") == []
    state = project.state()
    resources = json.loads(state)["deployment"]["resources"]
    assert [each.get("protect") for each in resources if each["urn"].endswith("-guest-web-cluster")] == [True]
    token = INSTALLER["token"].get_secret_value()
    assert token not in state
    assert encode(token) not in state

    pools = [pool("servers", memoryGib=8), pool("workers", roles=["worker"])]
    edited = {**WEB, "pools": pools, "labels": {"tier": "store"}}
    project.configure(config({**edited, "kubernetesVersion": "v1.35.8+rke2r1"}, OTHER_DISK))
    review = Stack.from_file(project.file, env=sandbox.environment()).preview()
    assert_found(review, Level.DESTRUCTIVE, "pool workers: drains and deletes 1 of its machines")
    assert_found(review, Level.DESTRUCTIVE, "pool servers: its machines are replaced")
    assert_found(review, Level.DESTRUCTIVE, "pool servers: is the guest's only etcd member")
    assert_found(review, Level.DESTRUCTIVE, "cluster web: stops matching repository apps")
    assert_found(review, Level.REFUSED, "v1.35.8+rke2r1 is a downgrade")
    assert Field("files[node1].install.device", "/dev/sda", "/dev/sdb") in fields(review)
    assert token not in review.as_json()

    overriding = {**INSTALLER, "config": {"install": {"dataDisk": "/dev/sdb"}}}
    assert "use the node's `dataDisk`" in project.up(config(installer=overriding), fails=True)
    assert len(harvester.api.list(VM, "web")) == 3


@pytest.mark.parametrize(
    ("edit", "path"),
    [
        (OTHER_DISK, "files[node1].install.device"),
        ({"automatic": True}, "files[node2].install.automatic"),
        ({"config": {"install": {"wipe_all_disks": True}}}, "files[node2].install.wipe_all_disks"),
        ({"token": SecretStr("s3cret-other-token")}, "its secrets"),
        (
            {"systemSettings": {"http-proxy": "http://u:s3cret@proxy"}},
            "files[node1].system_settings.http-proxy",
        ),
    ],
)
def test_an_edit_to_the_installers_files_is_a_change_between_revisions(tmp_path, edit, path):
    repository, before = Repository(tmp_path), settings(installed=False, installer=INSTALLER)
    repository.commit({"harvesterMcm": before})
    repository.write({"harvesterMcm": merge(before, {"installer": edit})})
    review = compare(repository.file, "HEAD")
    assert path in [field[0] for field in fields(review)]
    assert "s3cret" not in review.as_json() + markdown(review)
