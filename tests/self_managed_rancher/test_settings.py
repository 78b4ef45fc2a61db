"""What needs no cluster: the settings, the objects that they become, and the order of the resources."""

import base64
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.catalog import versions
from metalfleet.catalog.images import Registry
from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api import kept_versions
from metalfleet.components.cluster_api.objects import cluster_objects
from metalfleet.components.common.metal3 import MOVE
from metalfleet.kube.objects import dig, label, mapped, merge
from metalfleet.kube.resources.guard import GuardProvider
from metalfleet.stacks.rendering import declared_by, render
from support.bare_metal import PASSWORD as BMC_PASSWORD
from support.bare_metal import host
from support.leaks import leaked
from support.self_managed_rancher import CLOUD_SECRET, EDITS, INFRASTRUCTURE, PASSWORD, config, edited
from support.settings import environment, mistakes

S3 = {
    "endpoint": "s3.example.com",
    "bucket": "b",
    "accessKey": SecretStr("access-key"),
    "secretKey": SecretStr(CLOUD_SECRET),
}
POOL = {"name": "apps", "replicas": 1}


def args_of(configuration):
    return environment(configuration).of_key("selfManagedRancher")[0]


def objects_of(configuration):
    return [
        obj
        for members in cluster_objects(args_of(configuration))
        for member in members.values()
        for obj in member
    ]


def spec_of(configuration, kind):
    [found] = [obj for obj in objects_of(configuration) if obj["kind"] == kind]
    return found["spec"]


def labelled(count, **fields):
    return [host(labels={"role": "rancher"}, **fields) for _ in range(count)]


def with_core(rancher, core):
    return config(rancher={"version": rancher}, providers={"core": {"version": core}})


def with_bare_metal(**changes):
    return merge(config("metal3"), {"bareMetal": changes})


@pytest.mark.parametrize(
    ("configuration", "mistake"),
    [
        (config(kubernetesVersion="v1.35.5"), "kubernetesVersion: 'v1.35.5' is not an RKE2 release"),
        (config(kubernetesVersion="v1.37.0+rke2r1"), "Rancher 2.15.0 runs on Kubernetes 1.34 to 1.36"),
        (config(rancher={"version": "2.13.8"}), "rancher.version: 2.13.8 has no Cluster API v1beta2"),
        (config(rancher={"version": "2.14.4"}), "providers.core.version: Rancher 2.14.4 runs v1.12.7"),
        (config(providers={"core": {"version": "v1.13.5"}}), "Rancher 2.15.0 runs v1.13.3, not v1.13.5"),
        (config(providers={"core": {"version": "v1.13.2"}}), "Rancher 2.15.0 runs v1.13.3, not v1.13.2"),
        (with_core("2.14.4", "v1.12.2"), "Rancher 2.14.4 runs v1.12.7, not v1.12.2"),
        (with_core("2.14.0", "v1.12.7"), "Rancher 2.14.0 runs v1.12.2, not v1.12.7"),
        (with_core("2.15.9", "v1.13.2"), "Rancher 2.15.9 runs v1.13.3 or a later patch of it"),
        (with_core("2.15.9", "v1.14.0"), "Rancher 2.15.9 runs v1.13.3 or a later patch of it"),
        (
            config("harvester", infrastructure={"server": "https://other.example.com"}),
            "infrastructure.server: differs from the server in `kubeconfig`",
        ),
        (config(rancher={"features": {"turtles": False}}), "rancher.features.turtles: is what manages"),
        (config(content={"imports": ["rancher"]}), "content.imports[0].cluster: is Rancher's own cluster"),
        (config(controlPlane={"replicas": 2}), "controlPlane.replicas: must be 1, 3, 5 or 7"),
        (config(controlPlane={"replicas": 1, "maxSurge": 0}), "would delete the only machine"),
        (config(controlPlane={"spec": {"replicas": 5}}), "controlPlane.spec.replicas: cannot be overridden"),
        (
            config(controlPlane={"machine": {"imag": "x"}}),
            "controlPlane.machine.imag: unknown key; did you mean image?",
        ),
        (config(workers=[POOL, POOL]), "workers[1].name: is taken"),
        (config(namespace="fleet-default"), "namespace: a move takes all of fleet-default"),
        (config(serviceCidr="10.45.1.0/24"), "overlaps the pod range"),
        (
            config(bootstrap={"context": "rancher-desktop"}),
            "bootstrap.kubeconfig: is required with `context`",
        ),
        (config(bootstrap={"provisioningInterface": "eth0"}), "is only for Metal3"),
        (config(infrastructure={"provider": "azure"}), "'aws', 'docker', 'harvester', 'metal3', 'vsphere'"),
        (config("aws", infrastructure={"allowedCidrs": []}), "infrastructure.allowedCidrs"),
        (
            config("metal3", controlPlane={"machine": {"image": {"url": "x"}}}),
            "controlPlane.machine.image.url",
        ),
        (config("metal3", bootstrap={"dockerNetwork": None}), "cannot reach the provisioning network"),
        (config("metal3", bootstrap={"provisioningInterface": None}), "provisioningInterface: is required"),
        (config("metal3", hosts=labelled(2)), "controlPlane.replicas: is 3, but 2 new hosts"),
        (config("metal3", hosts=labelled(3)), "controlPlane.maxSurge: a rollout needs a spare host"),
        (config("metal3", hosts=labelled(4, state="running")), "but 0 new hosts"),
        (config("metal3", workers=[POOL]), "other pools may take 1 of them"),
        (
            config("metal3", namespace="other"),
            "namespace: Cluster API claims only hosts in its own namespace",
        ),
        (config("metal3", infrastructure={"networks": [], "dnsServers": []}), "would have no address"),
        (config("metal3", infrastructure={"networks": [{"interface": "eno2"}]}), "needs a range for eno2"),
        (config("metal3", infrastructure={"endpoint": {"address": "192.0.2.21"}}), "is in the range of eno1"),
        (
            config("metal3", infrastructure={"endpoint": {"address": "172.22.0.2"}}),
            "clashes with Ironic's address",
        ),
        ({"selfManagedRancher": config("metal3")["selfManagedRancher"]}, "Metal3 needs hosts"),
        (with_bare_metal(mode="production"), "set `mode: pivot`"),
    ],
)
def test_check_names_the_mistake(configuration, mistake):
    assert [line for line in mistakes(configuration) if mistake in line], mistakes(configuration)


def test_metal3_needs_a_host_selector():
    configuration = config("metal3")
    machine = {**INFRASTRUCTURE["metal3"]["machine"], "hostSelector": {}}
    configuration["selfManagedRancher"]["infrastructure"]["machine"] = machine
    assert "any host could be overwritten" in mistakes(configuration)[0]


def test_metal3_needs_the_images_format():
    configuration = config("metal3")
    machine = INFRASTRUCTURE["metal3"]["machine"]
    image = {key: machine["image"][key] for key in ("url", "checksum")}
    configuration["selfManagedRancher"]["infrastructure"]["machine"] = machine | {"image": image}
    [problem] = environment(configuration).unworkable()
    assert "selfManagedRancher.infrastructure.machine.image.diskFormat: is required" in str(problem)
    for own in ({"image": {"diskFormat": "raw"}}, {"spec": {"image": {"diskFormat": "raw"}}}):
        assert not mistakes(edited(configuration, controlPlane={"machine": own}))


@pytest.mark.parametrize(
    ("configuration", "path"),
    [
        (with_core("2.15.0", "v1.13.2"), "providers.core.version"),
        (with_core("2.14.0", "v1.12.7"), "providers.core.version"),
        (
            config(
                "vsphere",
                controlPlane={"machine": {"spec": {"network": {"devices": [{"ipAddrs": ["192.0.2.5/24"]}]}}}},
            ),
            "controlPlane.machine.spec.network.devices",
        ),
    ],
)
def test_what_the_release_accepted_and_cannot_work_loads_and_is_refused(configuration, path):
    loaded = environment(configuration)
    assert [each.path for each in loaded.unworkable()] == [f"selfManagedRancher.{path}"]
    [guard] = [each for each in declared_by(loaded) if each.name == "self-managed" and "rules" in each.inputs]
    found = GuardProvider().consequences({}, guard.inputs)
    assert [(each.level, each.subject) for each in found] == [(Level.REFUSED, path)]
    assert GuardProvider().consequences(guard.inputs, {}) == []


def test_metal3_has_cloud_init_name_each_interface():
    links = spec_of(config("metal3"), "Metal3DataTemplate")["networkData"]["links"]["ethernets"]
    assert [each.get("name") for each in links] == ["eno1", "eno2"]


def test_docker_can_find_a_machine_image_that_was_pulled_from_the_registry():
    members = cluster_objects(
        args_of(config()), Sources(registry=Registry("registry.example.com"))
    ).control_plane
    image = dig(members["control plane"][0], "spec", "template", "spec", "backend", "docker", "customImage")
    assert image == f"registry.example.com/kindest/node@{versions.KIND_NODE.partition('@')[2]}"


def test_a_rollout_without_surge_needs_no_spare_host():
    assert not mistakes(config("metal3", hosts=labelled(3), controlPlane={"maxSurge": 0}))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 8), st.integers(0, 3), st.integers(0, 1))
def test_one_pool_of_hosts_is_enough_exactly_when_it_holds_every_machine_and_the_surge(hosts, workers, surge):
    pool = {**POOL, "replicas": workers, "maxSurge": surge}
    found = mistakes(
        config("metal3", hosts=labelled(hosts), controlPlane={"maxSurge": surge}, workers=[pool])
    )
    assert (not found) == (hosts >= 3 + workers + surge)


def test_the_only_control_plane_machine_is_never_the_default():
    spec = spec_of(config(), "RKE2ControlPlane")
    assert (spec["replicas"], spec["rolloutStrategy"]["rollingUpdate"]["maxSurge"]) == (3, 1)
    assert spec["serverConfig"]["etcd"]["backupConfig"]["scheduleCron"]


def test_snapshots_go_to_s3_over_verified_tls():
    configuration = config(snapshots={"s3": S3})
    s3 = spec_of(configuration, "RKE2ControlPlane")["serverConfig"]["etcd"]["backupConfig"]["s3"]
    [secret] = [
        obj
        for obj in objects_of(configuration)
        if obj["metadata"]["name"] == s3["s3CredentialSecret"]["name"]
    ]
    assert s3["enforceSslVerify"] is True
    assert set(secret["stringData"]) == {"aws_access_key_id", "aws_secret_access_key"}


@pytest.mark.parametrize("provider", INFRASTRUCTURE)
def test_no_credential_stays_behind_and_the_pause_is_never_declared(provider):
    objects = objects_of(config(provider, snapshots={"s3": S3}))
    assert all(label(obj, MOVE) is not None for obj in objects)
    assert not [obj for obj in objects if "paused" in obj.get("spec", {})]


@pytest.mark.parametrize("provider", INFRASTRUCTURE)
def test_no_secret_is_in_a_plan_or_rendered(provider):
    inline = f"apiVersion: v1\nusers: [{CLOUD_SECRET}]\n"
    found = environment(
        config(provider, snapshots={"s3": S3}, bootstrap={"kubeconfig": inline, "dockerNetwork": None})
    )
    public = json.dumps([each.inputs for each in declared_by(found)], default=str) + "".join(render(found))
    assert leaked([CLOUD_SECRET, PASSWORD, BMC_PASSWORD], public) == []


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("docker", ["bind *:9345", "bind *:443", "expect status 403", "/var/run/docker.sock", "cloudController"]),
        ("metal3", ["kube-vip:", "provider-id=metal3://", "metal3.io/uuid=", "ipAddressFromIPPool", "cloudController"]),
        ("vsphere", ["kube-vip:", "cloud-provider=external", "metalfleet-cloud-controller.yaml", "cloudController"]),
        ("harvester", ['"backendPort": 9345', '"backendPort": 443', '"cloudProviderName": "harvester"', "cloud-config"]),
        ("aws", ['{"port": 9345', '{"port": 443', "aws-cloud-controller-manager", "local_hostname", '"fromPort": 8472']),
    ],
)  # fmt: skip
def test_what_the_provider_leaves_to_us_is_supplied(provider, expected):
    text = json.dumps(objects_of(config(provider)), default=str)
    assert [each for each in expected if each not in text] == []


def test_extra_files_and_flags_do_not_displace_ours():
    extra = {"files": [{"path": "/etc/motd", "content": "hello"}], "agentConfig": {"nodeLabels": ["rack=1"]}}
    spec = spec_of(config("metal3", controlPlane={"spec": extra}), "RKE2ControlPlane")
    assert [each["path"].rpartition("/")[2] for each in spec["files"]] == ["metalfleet-kube-vip.yaml", "motd"]
    assert len(spec["agentConfig"]["nodeLabels"]) == 2


def test_a_password_stays_text_on_its_way_to_the_cloud_controller():
    password = "{{ 7*7 }}: \"'\n#"
    objects = objects_of(config("vsphere", infrastructure={"password": SecretStr(password)}))
    [files] = [obj["stringData"] for obj in objects if obj["metadata"]["name"] == "rancher-files"]
    manifest = base64.b64decode(files["metalfleet-cloud-controller.yaml"].get_secret_value())
    login, chart = yaml.safe_load_all(manifest)
    assert login["stringData"]["vcenter.example.com.password"] == password
    assert login["metadata"]["namespace"] == chart["metadata"]["namespace"]
    secret = yaml.safe_load(chart["spec"]["valuesContent"])["config"]["secret"]
    assert secret == {"create": False, "name": login["metadata"]["name"]}


def applied_by_rke2(objects):
    """What the control plane's manifests hold, wherever their text comes from."""
    secrets = {obj["metadata"]["name"]: obj["stringData"] for obj in objects if obj["kind"] == "Secret"}
    [control_plane] = [obj for obj in objects if obj["kind"] == "RKE2ControlPlane"]
    for file in control_plane["spec"].get("files", ()):
        if "/server/manifests/" in file["path"]:
            source = dig(file, "contentFrom", "secret")
            text = base64.b64decode(secrets[source["name"]][source["key"]]) if source else file["content"]
            yield from yaml.safe_load_all(text)


@pytest.mark.parametrize("provider", INFRASTRUCTURE)
def test_only_secrets_hold_a_login_on_the_cluster_and_in_what_rke2_applies(provider):
    objects = mapped(
        objects_of(config(provider, snapshots={"s3": S3}, workers=[POOL] * (provider != "metal3"))),
        lambda value: value.get_secret_value() if isinstance(value, SecretStr) else value,
    )
    assert CLOUD_SECRET in json.dumps(objects)
    others = json.dumps([obj for obj in (*objects, *applied_by_rke2(objects)) if obj["kind"] != "Secret"])
    assert leaked([CLOUD_SECRET], others) == []


def test_a_template_is_renamed_only_when_its_content_changes():
    def template(**changes):
        return dig(
            spec_of(config(**changes), "RKE2ControlPlane"),
            "machineTemplate",
            "spec",
            "infrastructureRef",
            "name",
        )

    assert (
        template()
        == template(controlPlane={"replicas": 5})
        != template(controlPlane={"machine": {"image": "x"}})
    )


def test_no_declared_object_races_the_move_and_the_ironics_take_turns():
    before = {}
    for each in declared_by(environment(config("metal3"))):
        before[each.urn] = {
            name for urn in each.dependencies for name in (urn.rpartition("::")[2], *before[urn])
        }
    by_name = {urn.rpartition("::")[2]: names for urn, names in before.items()}
    assert "self-managed-first-ironic" in by_name["bare-metal-ironic"]
    assert "bare-metal-operator" in by_name["self-managed-providers"]
    assert {"bare-metal-ironic-ready", "bare-metal-operator"} <= by_name["self-managed-return"]
    for name in (
        "bare-metal-hosts",
        "self-managed-control-plane",
        "self-managed-workers",
        "self-managed-drop",
    ):
        assert "self-managed-pivot" in by_name[name]


def test_the_chain_is_protected_by_default():
    def protected(**changes):
        return {
            each.name.removeprefix("self-managed-")
            for each in declared_by(environment(config(**changes)))
            if each.protect
        }

    assert protected() >= {"teardown", "bootstrap", "machines", "return", "pivot", "drop", "removal"}
    assert not protected(deletionProtection=False)


def guard_inputs(configuration, role):
    [guard] = [
        each for each in declared_by(environment(configuration)) if each.name == f"self-managed-{role}"
    ]
    return guard.inputs


def test_removal_is_destructive_and_refused_while_protected():
    _, before, _, level, phrase = EDITS[-1]
    [effect] = GuardProvider().consequences(guard_inputs(before, "removal"), {})
    assert effect.level is level
    assert phrase in effect.effect
    assert Level.REFUSED in [
        each.level for each in GuardProvider().consequences(guard_inputs(config(), "removal"), {})
    ]


def test_a_default_that_has_moved_stays_until_the_new_one_is_named(monkeypatch):
    def guard(**settings):
        [found] = [
            each
            for each in declared_by(environment(config("vsphere", **settings)))
            if each.name.endswith("-upgrades")
        ]
        return found

    def rendered():
        return "".join(render(environment(config("vsphere"))))

    def said(new):
        return [(each.level, each.subject) for each in GuardProvider().consequences(first.inputs, new.inputs)]

    with monkeypatch.context() as earlier:
        earlier.setattr(versions, "RKE2", "v1.35.1+rke2r1")
        earlier.setattr(versions, "KUBE_VIP", "v0.1.0")
        first, objects = guard(), rendered()
    moved = ["kubernetesVersion", "infrastructure.endpoint.kubeVipVersion"]
    assert said(guard()) == [(Level.REFUSED, each) for each in moved], "the state cannot be read"
    monkeypatch.setattr(kept_versions, "saved_resources", lambda: [first])
    assert rendered() == objects
    assert said(guard()) == [(Level.NOTICE, each) for each in moved]
    assert said(guard(kubernetesVersion=versions.RKE2)) == [(Level.NOTICE, moved[1])]
    assert said(guard(name="other", renamedFrom="self-managed")) == [(Level.NOTICE, each) for each in moved]


def test_comparing_revisions_warns_that_naming_todays_default_may_replace_the_machines():
    named = config(kubernetesVersion=versions.RKE2, providers={"rke2": {"version": versions.RKE2_PROVIDER}})
    found = GuardProvider().consequences(guard_inputs(config(), "upgrades"), guard_inputs(named, "upgrades"))
    assert [(each.level, each.subject) for each in found] == [(Level.DESTRUCTIVE, "kubernetesVersion")]


def test_rancher_cannot_go_first_onto_a_kubernetes_that_is_too_old_for_it():
    old = config(
        rancher={"version": "2.14.4"},
        kubernetesVersion="v1.33.5+rke2r1",
        providers={"core": {"version": "v1.12.7"}},
    )
    new = config(kubernetesVersion="v1.34.3+rke2r1")
    *_, refusal = GuardProvider().consequences(guard_inputs(old, "upgrades"), guard_inputs(new, "upgrades"))
    assert "upgrade Kubernetes with one `up`, and Rancher with the next" in refusal.effect
