"""What `check`, `render` and a review say, with no cluster."""

import json

import pytest
import yaml
from hypothesis import given as for_all
from hypothesis import settings as examples
from hypothesis import strategies as st
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.components.harvester_mcm.guests.args import PoolArgs
from metalfleet.components.harvester_mcm.guests.objects import user_data
from metalfleet.components.harvester_mcm.workloads.args import WorkloadArgs
from metalfleet.components.harvester_mcm.workloads.system_services import stalling_budgets
from metalfleet.components.rancher import kinds
from metalfleet.review.revisions import compare
from metalfleet.stacks.declarations import objects_of
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import declared_by, render
from support import harvester_mcm as given
from support import rancher_vcluster
from support.harvester_mcm import EDITS, LOGIN, budget, deployment, guest, pool, settings
from support.reviews import Repository
from support.settings import ROOT, environment, mistakes

CLUSTERS = {"clusters": {name: {"kubeconfig": name} for name in ("harvester", "mgmt", "remote")}}
EMBEDDED = {"manager": "embedded", "embedded": {"serverUrl": "https://harvester.example.com"}}
CHART = {"name": "app", "repository": "https://charts.example.com", "version": "1.0.0"}
LENDER = {"name": "a", "network": "vlan100", "guests": ["web"], "ranges": [{"subnet": "192.0.2.0/25"}]}
REPO = {"name": "apps", "repo": "https://git.example.com/apps"}
VCLUSTER = rancher_vcluster.settings(cluster="harvester", importHarvester=True)


def workload(*objects, **fields):
    source = {"manifest": list(objects)} if objects else {}
    return settings(workloads=[{"name": "app", "namespace": "apps", **source, **fields}])


def obj(api_version, kind, name="x", **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}


def objects(value):
    return [
        each
        for resource in declared_by(environment({**CLUSTERS, "harvesterMcm": value}))
        for each in objects_of(resource)
    ]


MISTAKES = [
    (settings(manager=None), "manager: is required: `embedded`"),
    (settings(manager="harvester"), "is the Harvester itself"),
    (settings(manager="nowhere"), "there is no cluster nowhere"),
    (settings(manager="embedded"), "embedded.serverUrl: is required"),
    (settings(embedded={**EMBEDDED["embedded"], "enabled": False}), "never touches another Rancher"),
    (settings(**EMBEDDED, uiExtension={"version": "1.8.2"}), "uiExtension: is built into"),
    (settings(content={"features": {"harvester": False}}), "features.harvester: is locked on"),
    (settings(content={"features": {"rke2": False}}), "features.rke2: is locked on"),
    (settings(content={"features": {"multi-cluster-management": False}}), "leave it on"),
    (settings(**EMBEDDED, content={"settings": {"server-version": "v2.15.0"}}), "cannot be set here"),
    (settings(content={"gitRepos": [{**REPO, "clusters": ["harvester"]}]}), "Fleet must not deploy to harvester"),
    (settings(**EMBEDDED, content={"gitRepos": [{**REPO, "clusters": ["local"]}]}), "must not deploy to local"),
    (settings(content={"imports": ["harvester"]}), "manages harvester already"),
    (settings(content={"projects": [{"name": "a", "cluster": "web"}]}), "does not manage web"),
    (settings(content={"projects": [{"name": "a"}, {"name": "a", "cluster": "harvester"}]}), "is the same as"),
    ([settings(name="a"), settings(name="b", manager="remote")], "a Harvester takes one Rancher"),
    (
        [settings(name="a", **EMBEDDED), settings(name="b", cluster="remote", content={"imports": ["harvester"]})],
        "b imports harvester, which takes one Rancher",
    ),
    (
        [settings(name=name, cluster=name, containerWorkloads=name == "remote") for name in ("harvester", "remote")],
        "says otherwise for the same Rancher",
    ),
    (
        [settings(name=name, cluster=name, content={"login": LOGIN}) for name in ("harvester", "remote")],
        "content.login: harvester sets it in the same Rancher",
    ),
    (workload(deployment(), namespace="cattle-system"), "cattle-system is reserved"),
    (workload(obj("v1", "ConfigMap", namespace="longhorn-system")), "would touch longhorn-system"),
    (workload(obj("v1", "Namespace", "harvester-system")), "would touch harvester-system"),
    (workload(obj("logging.banzaicloud.io/v1beta1", "ClusterFlow")), "hosts' own logging"),
    (workload(obj("helm.cattle.io/v1", "HelmChart")), "hosts' own Rancher"),
    (workload(obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", "volumes.longhorn.io")), "own Longhorn"),
    *(
        (workload(chart={**CHART, "name": name}), f"hosts' own {service}")
        for name, service in [
            ("rancher", "Rancher"),
            ("longhorn", "Longhorn"),
            ("kube-prometheus-stack", "monitoring"),
            ("rancher-monitoring-crd", "monitoring"),
            ("rancher-logging", "logging"),
        ]
    ),
    (workload(), "give either `chart`"),
    (workload(manifest="no-such-file.yaml"), "cannot read no-such-file.yaml"),
    (workload({"kind": "ConfigMap"}), "manifest[0]: needs `apiVersion`"),
    ({**workload(deployment()), "containerWorkloads": False}, "but there are `workloads`"),
    ({**settings(guest("apps")), **workload(deployment())}, "holds the VMs and credentials of guest apps"),
    (settings(guest("web", pool(quantity=2))), "use an odd number, such as 3"),
    (settings(guest("web", pool("a"), pool("b"))), "2 etcd machines"),
    (settings(guest("web", pool(roles=["etcd", "controlPlane"]))), "no machine has the role worker"),
    (settings(guest("local")), "Rancher refuses local"),
    (settings(guest("mgmt")), "that name is taken"),
    (settings(guest("fleet-a")), "namespace: is required"),
    (settings(guest("a-b", pool("c")), guest("aa"), guest("web", pool("x-y")), guest("web-x", pool("y"))), "web-x-y"),
    (settings(guest(kubernetesVersion="1.35.8")), "is not an RKE2 release, such as v1.35"),
    (settings(guest("web", pool(image="ubunto"))), "did you mean ubuntu?"),
    (settings(guest("web", pool(userData={"password": SecretStr("hunter2")}))), "userData.password: cannot be a secret"),
    (settings(guest("web", pool(machineConfig={"vmNamespace": "other"}))), "which all its pools share"),
    (settings(guest(spec={"rkeConfig": {"machinePools": [{"name": "x"}]}})), "use `pools`"),
    (settings(images=[{**given.IMAGE, "checksum": "0" * 64}]), "is not a SHA-512 sum"),
    (settings(clusterNetworks=[{"name": "a-very-long-name", "uplinks": [{"nics": ["a"]}]}]), "the limit is 12"),
    (settings(clusterNetworks=[{"name": "mgmt", "uplinks": [{"nics": ["a"]}]}]), "mgmt exists already"),
    (
        settings(clusterNetworks=[{"name": "data", "uplinks": [{"nics": ["a"]}, {"name": "b", "nics": ["b"]}]}]),
        "a node takes one per cluster network",
    ),
    (settings(networks=[{"name": "a", "vlan": 4095}]), "4094"),
    (settings(guest(), ipPools=[LENDER, {**LENDER, "name": "b", "priority": 1}]), "overlap those of ipPools[0]"),
    (
        settings(guest(), ipPools=[LENDER, {**LENDER, "name": "b", "ranges": [{"subnet": "192.0.2.128/25"}]}]),
        "could not choose between",
    ),
    (settings(guest(), ipPools=[{**LENDER, "guests": ["wbe"]}]), "did you mean web?"),
]  # fmt: skip


@pytest.mark.parametrize(("value", "phrase"), MISTAKES, ids=[phrase for _, phrase in MISTAKES])
def test_a_mistake_is_named_with_its_way_out(value, phrase):
    assert phrase in "\n".join(mistakes({**CLUSTERS, "harvesterMcm": value}))


def test_a_harvester_that_the_virtual_cluster_imports_takes_no_other_manager():
    config = {**CLUSTERS, "rancherVcluster": VCLUSTER}
    assert "set `manager: rancher-vcluster`" in "".join(
        mistakes({**config, "harvesterMcm": settings(**EMBEDDED)})
    )
    assert mistakes({**config, "harvesterMcm": settings(manager="rancher-vcluster")}) == []


def test_a_binding_that_names_no_cluster_never_lands_on_ranchers_own():
    bindings = [{"role": "cluster-owner", "subjects": ["openldap_group://ops"]}]
    found = objects(settings(content={"clusterBindings": bindings}))
    [binding] = [each for each in found if each["kind"] == kinds.CLUSTER_BINDING.kind]
    assert binding["clusterName"] == kinds.cluster_id("harvester")


def test_fleets_selectors_leave_out_the_harvester():
    found = objects(settings(content={"gitRepos": [{**REPO, "selector": {}}]}))
    [repo], [host] = ([each for each in found if each["kind"] == kind] for kind in ("GitRepo", "Cluster"))
    [excluded] = repo["spec"]["targets"][0]["clusterSelector"]["matchExpressions"]
    assert (excluded["operator"], excluded["values"]) == (
        "NotIn",
        [host["metadata"]["labels"][excluded["key"]]],
    )


def test_a_guest_leaves_ranchers_schema_field_alone_and_is_contacted_only_when_used():
    declared = declared_by(environment({**CLUSTERS, "harvesterMcm": settings(guest())}))
    assert "dynamicSchemaSpec" not in json.dumps([objects_of(each) for each in declared])
    assert "web" not in [each.name for each in declared]
    assert [each.name for each in declared if each.protect] == ["harvester-mcm-guest-web-cluster"]


def test_a_workload_may_use_monitoring_and_its_objects_get_its_namespace():
    kinds_ = [
        ("monitoring.coreos.com/v1", "ServiceMonitor"),
        ("postgresql.cnpg.io/v1", "Cluster"),
        ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ]
    args = WorkloadArgs(name="app", namespace="apps", manifest=[obj(*each) for each in kinds_])
    assert [each["metadata"].get("namespace") for each in args.objects] == ["apps", "apps", None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_file_reads_alike_however_it_was_saved(encoding, tmp_path):
    listed = {"apiVersion": "v1", "kind": "List", "items": [budget(maxUnavailable=1)]}
    text = f"# The shop\n---\n{yaml.safe_dump(deployment())}---\n---\n{yaml.safe_dump(listed)}"
    (tmp_path / "app.yaml").write_text(text, encoding=encoding, newline="\r\n")
    [entry] = environment({**CLUSTERS, "harvesterMcm": workload(manifest="app.yaml")}, tmp_path).components
    assert list(entry.workloads[0].manifest) == [deployment(), budget(maxUnavailable=1)]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("password: hunter2\n  b: [", "is not valid YAML at line 2"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)),
            "aliases",
        ),
    ],
    ids=["broken", "endless"],
)
def test_a_bad_manifest_file_is_refused_without_quoting_it(text, phrase, tmp_path):
    (tmp_path / "app.yaml").write_text(text)
    [said] = mistakes({**CLUSTERS, "harvesterMcm": workload(manifest=str(tmp_path / "app.yaml"))})
    assert phrase in said
    assert "hunter2" not in said


@examples(derandomize=True, max_examples=60, deadline=None)
@for_all(st.integers(1, 9), st.integers(0, 9), st.integers(0, 100))
def test_a_budget_is_pointed_out_exactly_when_no_pod_may_go(replicas, least, percent):
    def stalls(**spec):
        return bool(list(stalling_budgets([deployment(replicas=replicas), budget(**spec)])))

    assert stalls(minAvailable=least) == (replicas - 1 < least)
    assert stalls(minAvailable=f"{percent}%") == ((replicas - 1) * 100 < percent * replicas)
    assert stalls(maxUnavailable=least) == (least == 0)


@examples(derandomize=True, max_examples=40, deadline=None)
@for_all(st.lists(st.text(), max_size=3))
def test_user_data_keeps_the_users_commands_as_text_after_the_guest_agent(commands):
    text = user_data(PoolArgs(**pool(userData={"runcmd": commands})))
    assert text.startswith("#cloud-config\n")
    assert yaml.safe_load(text)["runcmd"] == [
        ["systemctl", "enable", "--now", "qemu-guest-agent.service"],
        *commands,
    ]


@pytest.fixture
def reviewed(tmp_path):
    def consequences(before, after):
        repository = Repository(tmp_path)
        repository.commit({**CLUSTERS, **before})
        repository.write({**CLUSTERS, **after})
        return compare(repository.file, "HEAD").consequences

    return consequences


@pytest.mark.parametrize(
    ("before", "after", "level", "phrase"), [row[1:] for row in EDITS], ids=[row[0] for row in EDITS]
)
def test_a_review_names_each_disruptive_edit(reviewed, before, after, level, phrase):
    found = reviewed(before, after)
    assert level in [each.level for each in found if phrase in each.effect]
    assert Level.REFUSED not in [each.level for each in found]


@pytest.mark.parametrize("after", [{}, {"harvesterMcm": settings()}], ids=["the whole key", "the guest"])
def test_a_review_refuses_the_removal_of_a_protected_guest(reviewed, after):
    found = reviewed({"harvesterMcm": settings(guest())}, after)
    assert any(each.level is Level.REFUSED and "apply `protect: false`" in each.effect for each in found)


def test_adding_machines_disturbs_nothing(reviewed):
    small, large = ({"harvesterMcm": settings(guest("web", pool(quantity=count)))} for count in (1, 3))
    assert reviewed(small, large) == ()


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/harvester-mcm*.yaml")), ids=lambda file: file.stem
)
def test_an_example_renders_offline(file):
    text = "".join(render(Environment.from_file(file)))
    assert "provisioning.cattle.io/v1" in text
    assert "placeholder" not in text
