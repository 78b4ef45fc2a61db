"""The release's self-managed examples whose nodes are built differently today, and from later versions."""

import json

import pytest

from metalfleet.catalog import tools, versions
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.components.cluster_api import kinds
from metalfleet.kube.objects import POD, Kind, Ref, annotation, dig, merge
from metalfleet.sandbox.processes import free_port
from support.datacenter import example
from support.rancher import eventually

pytestmark = [pytest.mark.long, pytest.mark.timeout(1500)]
KUBERNETES = "v1.35.5+rke2r1"


def built_from(api):
    """The control plane, with the data template that its machine template names, if any."""
    [control_plane] = api.list(kinds.CONTROL_PLANE)
    reference, namespace = (
        dig(control_plane, "spec", "machineTemplate", "spec", "infrastructureRef"),
        control_plane["metadata"]["namespace"],
    )
    group = f"{kinds.INFRASTRUCTURE}/v1beta2"
    template = api.get(Kind(group, reference["kind"]).ref(reference["name"], namespace))
    data = dig(template, "spec", "template", "spec", "dataTemplate", "name")
    return control_plane, data and api.get(Kind(group, "Metal3DataTemplate").ref(data, namespace))["spec"]


@pytest.mark.parametrize(
    ("provider", "fix", "sign", "kept"),
    [
        ("aws", "aws-node-name", "hostnamectl set-hostname", "version: 0.0.8"),
        ("metal3", "metal3-interface-names", '"name": "eno1"', "kube-vip:v0.9.2"),
        ("vsphere", "vsphere-login", "vsphere-login", "kube-vip:v0.9.2"),
    ],
    ids=["aws", "metal3", "vsphere"],
)
def test_its_machines_stay_until_a_rollout_is_asked_for(stack, release, sandbox, provider, fix, sign, kept):
    tools.install([CLUSTERCTL])
    config = example(release.source / f"examples/self-managed-{provider}.yaml") | {
        "bundle": str(sandbox.bundle)
    }
    settings = config["selfManagedRancher"]
    if provider != "metal3":
        desktop = stack.start_clusters("desktop")["desktop"]
        # The real AWS would not have let the release get this far.
        desktop.set_fault("Cloud/aws", "lenient")
        settings["bootstrap"] = {"kubeconfig": str(desktop.kubeconfig)}
    settings["rancher"] |= {"hostname": "rancher.localhost", "port": free_port()}
    settings["deletionProtection"] = False
    stack.up(config)
    if provider != "metal3":
        # The garbage collector takes up to half a minute to learn of the providers' kinds.
        eventually(
            lambda: (
                not any(Ref.of(pod).name.startswith("controller-manager") for pod in desktop.api.list(POD))
            )
        )
    stack.hand_over()
    [final] = stack.clusters("capi-")

    review, _ = stack.check_up()
    said = "\n".join(f"{each['subject']}: {each['effect']}" for each in review["consequences"])
    assert f"control plane: takes the fix {fix} with the next rollout" in said
    assert f'kubernetesVersion: stays at {KUBERNETES}; set it to "{versions.RKE2}"' in said
    assert sign not in json.dumps(built_from(final.api))
    stack.check_second_up()
    stack.check_refresh()

    before = len(final.events("machines"))
    stack.up(merge(config, {"selfManagedRancher": {"snapshots": {"retention": 5}}}))
    control_plane, _ = rolled = built_from(final.api)
    assert annotation(control_plane, "metalfleet.io/fixes") == fix
    assert [each for each in (sign, kept) if each not in json.dumps(rolled)] == []
    assert {each["spec"]["version"] for each in final.api.list(kinds.MACHINE)} == {KUBERNETES}
    assert len(final.events("machines")) - before == 6, "each of the three is replaced once"
    stack.check_destroy()
