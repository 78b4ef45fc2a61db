"""What nobody has judged stops the gate, what is harmless passes it, and no write is hidden."""

import json

import pytest
import yaml

from metalfleet.automation import Stack, StoppedError
from metalfleet.base.consequence import UNJUDGED, Level
from metalfleet.components.cluster_api.kinds import IP_POOL
from metalfleet.components.cluster_api.machines import MachineLifecycle
from metalfleet.kube import Cluster
from metalfleet.kube.apply.lifecycle import SetSettings
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.client.read_only import ReadOnlyApi
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import CONFIG_MAP, Kind, Ref, label, merge
from metalfleet.review.markdown import markdown
from metalfleet.review.model import Field
from metalfleet.review.offline import compared, declare
from metalfleet.stacks.rendering import render
from support import ocm_fleet, rancher_vcluster
from support.bare_metal import fleet, host
from support.harvester_mcm import INSTALLER, PASSWORD, deployment, guest, pool, settings
from support.rancher import SERVER
from support.reviews import assert_found
from support.self_managed_rancher import INFRASTRUCTURE
from support.settings import environment, mistakes

CLUSTERS = {"clusters": {name: {"kubeconfig": name} for name in ("mgmt", "harvester")}}


def harvester(*guests, **keys):
    return CLUSTERS | {"harvesterMcm": settings(*guests, **keys)}


def content(**keys):
    return {"rancherVcluster": rancher_vcluster.settings(content=keys)}


def reviewed(before, after):
    return compared(declare(environment(before)), declare(environment(after)), "prod")


def test_a_label_on_a_guest_has_no_consequence():
    review = reviewed(harvester(guest()), harvester(guest(labels={"tier": "shop"})))
    assert (review.consequences, review.changed) == ((), True)


@pytest.mark.parametrize("key", ["cluster-cidr", "service-cidr"])
def test_a_guests_networks_cannot_change(key):
    moved = guest(spec={"rkeConfig": {"machineGlobalConfig": {key: "203.0.113.0/24"}}})
    assert_found(reviewed(harvester(guest()), harvester(moved)), Level.REFUSED, f"{key}` cannot change")


@pytest.mark.parametrize(
    ("name", "is_wrong"),
    [
        ("node-role.kubernetes.io/control-plane", True),
        ("example.k8s.io/tier", True),
        ("node.kubernetes.io/tier", False),
        ("topology.kubernetes.io/zone", False),
        ("example.com/tier", False),
    ],
)
def test_a_pool_label_that_would_stop_the_kubelet_is_the_one_mistake(name, is_wrong):
    found = mistakes(harvester(guest("web", pool(labels={name: "x"}))))
    assert ["would stop the kubelet" in each for each in found] == [True] * is_wrong


@pytest.mark.parametrize(
    ("defaults", "is_said"), [({}, True), ({"containerDefaults": {"limitsCpu": 1}}, False)]
)
def test_a_quota_without_defaults_refuses_pods_that_set_no_limit(defaults, is_said):
    limited = {"name": "Shop", "quota": {"limitsCpu": 4}, "namespaceQuota": {"limitsCpu": 2}, **defaults}
    review = reviewed(content(projects=[{"name": "Shop"}]), content(projects=[limited]))
    assert ("refuses every new pod" in markdown(review)) == is_said


@pytest.mark.parametrize(("name", "is_known"), [("ui-pl", True), ("delete-inactive-user-after", False)])
def test_a_setting_of_rancher_is_unjudged_unless_it_is_known(name, is_known):
    review = reviewed(content(settings={name: "720h"}), content(settings={name: "24h"}))
    assert (UNJUDGED not in markdown(review), review.worst is not Level.DISRUPTIVE) == (is_known,) * 2


REPO = {"name": "apps", "repo": "https://git.example.com/apps", "selector": {"env": "prod"}}
SHOP = {"name": "Shop", "containerDefaults": {"limitsMemory": "4Gi"}}
SERVER_A = host("a")
BOB = {"username": "bob", "password": PASSWORD}


def targeted(**labels):
    return harvester(guest(labels=labels), content={"gitRepos": [REPO]})


@pytest.mark.parametrize(
    ("before", "after", "level", "phrase"),
    [
        (targeted(env="dev"), targeted(env="prod"), Level.NOTICE, "starts matching repository apps"),
        (
            targeted(env="prod", zone="a"),
            targeted(env="prod", zone="b"),
            Level.NOTICE,
            "takes its values from a label",
        ),
        (
            content(gitRepos=[REPO]),
            content(gitRepos=[REPO | {"selector": {}}]),
            Level.NOTICE,
            "to more clusters",
        ),
        (
            content(projects=[SHOP]),
            content(projects=[SHOP | {"containerDefaults": {"limitsMemory": "64Mi"}}]),
            Level.NOTICE,
            "keep the `containerDefaults` that they were given",
        ),
        (
            content(projects=[SHOP | {"namespaces": ["shop"]}]),
            content(
                projects=[SHOP | {"namespaces": ["shop"], "containerDefaults": {"limitsMemory": "64Mi"}}]
            ),
            Level.DISRUPTIVE,
            "is refused if it requests more",
        ),
        (
            content(users=[BOB]),
            content(users=[BOB | {"mustChangePassword": True}]),
            Level.NOTICE,
            "only at creation",
        ),
        (content(), content(features={"hide-local-auth-provider": True}), Level.DISRUPTIVE, "admin included"),
    ],
)
def test_an_edit_whose_effect_is_not_the_obvious_one(before, after, level, phrase):
    review = reviewed(before, after)
    assert_found(review, level, phrase)
    assert review.worst is level


def test_a_user_with_a_password_is_shown_as_a_user():
    review = reviewed(content(users=[BOB]), content(users=[BOB | {"displayName": "Bob"}]))
    assert [(each.kind, each.fields[0].path) for each in review.changes] == [("User", "displayName")]


@pytest.mark.parametrize(("start", "refused"), [("192.0.2.20", []), ("192.0.2.21", ["192.0.2.20"])])
def test_a_range_of_node_addresses_must_keep_those_that_are_lent(start, refused):
    old, new = (
        IP_POOL.new("nodes", "metal3", spec={"pools": [{"start": each, "end": "192.0.2.49"}]})
        for each in ("192.0.2.10", start)
    )
    live = old | {"status": {"indexes": {"a": "192.0.2.20", "b": "192.0.2.49"}}}
    change = Change(
        SetSettings(), SetSettings(), [MemberChange("pool", [old], [new], live={Ref.of(old): live})]
    )
    found = MachineLifecycle(SetSettings(), None, Owner("token", "set")).judge(change)
    assert [each.effect for each in found if each.level is Level.REFUSED] == [
        f"still lends {each}; keep those in the range" for each in refused
    ]


def test_lending_ironic_the_registrys_login_is_rendered():
    registry = {"host": "registry.example.com", "username": "puller", "password": PASSWORD}
    for given, is_lent in ((registry, True), ({"host": registry["host"]}, False)):
        text = "".join(render(environment({"registry": given, "bareMetal": {}})))
        assert ("sets imagePullSecrets of ServiceAccount ironic/default" in text) == is_lent


def test_another_chart_under_the_same_release_is_disruptive():
    def workload(chart):
        source = {"name": chart, "repository": "https://charts.example.com", "version": "1.0.0"}
        return harvester(workloads=[{"name": "app", "namespace": "apps", "chart": source}])

    assert_found(reviewed(workload("one"), workload("two")), Level.DISRUPTIVE, "from the chart one to two")


def test_what_registering_harvester_writes_is_rendered_and_reviewed():
    hooks = [
        each
        for each in yaml.safe_load_all("".join(render(environment(harvester()))))
        if each["kind"] == "Hook"
    ]
    for moment in ("onApply", "onDelete"):
        assert any(
            "cluster-registration-url" in line for each in hooks for line in each["spec"].get(moment, ())
        )
    for before, after, write in ((CLUSTERS, harvester(), "its URL to"), (harvester(), CLUSTERS, "empties")):
        changes = reviewed(
            before | {"bareMetal": {"cluster": "mgmt"}}, after | {"bareMetal": {"cluster": "mgmt"}}
        ).changes
        assert any(write in note for each in changes if each.kind == "Hook" for note in each.notes)


def installer(*nodes):
    files = {"cluster": "harvester", "installed": False, "installer": INSTALLER | {"nodes": [*nodes]}}
    return {"harvesterMcm": files}


def test_the_installers_files_are_rendered_and_an_edit_of_them_is_reviewed():
    first, second = INSTALLER["nodes"]
    text = "".join(render(environment(installer(first, second))))
    assert (text.count("mode: create"), text.count("mode: join"), "s3cret" in text) == (1, 1, False)
    review = reviewed(installer(first), installer(first | {"device": "/dev/sdb"}))
    assert Field("files[node1].install.device", "/dev/sda", "/dev/sdb") in review.changes[0].fields
    swapped = reviewed(installer(first, second), installer(second, first))
    assert_found(swapped, Level.DISRUPTIVE, "now creates the cluster", "node node2")


def test_a_new_object_that_reaches_beyond_its_workload_is_unjudged_and_shown():
    def workload(*objects):
        return harvester(workloads=[{"name": "app", "namespace": "apps", "manifest": [*objects]}])

    policy = Kind("networking.k8s.io/v1", "NetworkPolicy").new("deny", spec={"policyTypes": ["Ingress"]})
    review = reviewed(workload(deployment()), workload(deployment(), policy))
    assert_found(review, Level.DISRUPTIVE, f"{UNJUDGED}creating it")
    assert Field("spec.policyTypes[0]", None, "Ingress") in review.changes[0].fields
    annotated = merge(deployment(), {"metadata": {"annotations": {"owner": "shop"}}})
    assert reviewed(workload(deployment()), workload(annotated, deployment("second"))).consequences == ()


def test_a_new_setting_shows_its_value():
    assert "400h" in markdown(reviewed(content(), content(settings={"delete-inactive-user-after": "400h"})))


@pytest.mark.parametrize(("nic", "holder"), [("eno3", "data"), ("eno1", "mgmt"), ("eno4", None)])
def test_an_interface_carries_one_cluster_network(nic, holder):
    networks = [
        {"name": name, "uplinks": [{"nics": [each]}]} for name, each in (("data", "eno3"), ("stor", nic))
    ]
    found = mistakes(harvester(clusterNetworks=networks, installer=INSTALLER))
    assert [f"{nic} carries {holder} already" in each for each in found] == [True] * bool(holder)


def spokes(*add_ons, **labels):
    placement = {
        "name": "north",
        "namespace": "apps",
        "clusterSets": ["global"],
        "matchLabels": {"region": "north"},
    }
    hub = {"hubAddOns": [{"name": each} for each in add_ons]}
    return ocm_fleet.fleet(ocm_fleet.spoke("a", labels=labels), placements=[placement], hub=hub)


def aws(*ranges):
    infrastructure = {"provider": "aws", **INFRASTRUCTURE["aws"], "allowedCidrs": [*ranges]}
    return {"selfManagedRancher": {"infrastructure": infrastructure, "rancher": SERVER}}


def rooted(device):
    return {"bareMetal": fleet(SERVER_A | {"rootDeviceHints": {"deviceName": device}})}


@pytest.mark.parametrize(
    ("before", "after", "worst"),
    [
        (spokes(region="north"), spokes(region="north", team="sre"), None),
        (spokes(), spokes(team="sre"), None),
        (spokes(), spokes(region="north"), Level.DISRUPTIVE),
        (spokes("argocd"), spokes("argocd", "governance-policy-framework"), None),
        (aws("192.0.2.0/25"), aws("198.51.100.0/24", "192.0.2.0/24"), Level.NOTICE),
        (aws("192.0.2.0/24"), aws("192.0.2.0/25"), Level.DISRUPTIVE),
        (rooted("/dev/sda"), rooted("/dev/sdb"), Level.NOTICE),
    ],
)
def test_an_everyday_edit_stops_the_gate_only_if_it_interrupts_something(before, after, worst):
    assert reviewed(before, after).worst is worst


def writing(api, params: Settings):
    api.apply(CONFIG_MAP.new("written", "default"))


def test_a_wait_cannot_write(direct, cluster):
    def program():
        target = Cluster("mgmt", kubeconfig=cluster.kubeconfig)
        target.wait("probe", writing, what="nothing", parent=target)

    with pytest.raises(TypeError, match="would write"):
        direct.up(program)
    assert ReadOnlyApi(cluster.api).apply(CONFIG_MAP.new("written", "default"), dry_run=True)
    assert cluster.api.get(CONFIG_MAP.ref("written", "default")) is None


PROGRAM = """
import json, pathlib
import pulumi_command
from metalfleet.kube import Cluster
from metalfleet.kube.objects import CONFIG_MAP

given = json.loads(pathlib.Path("given.json").read_text())
cluster = Cluster("mgmt", kubeconfig=given["kubeconfig"])
thing = CONFIG_MAP.new("thing", "default", labels={"rack": given["rack"]}, data={"size": given["size"]})
cluster.objects("things", [thing], parent=cluster, adopt=True)
pulumi_command.local.Command("mine", create=given["command"])
"""


@pytest.fixture(scope="module")
def own(new_project, sandbox, cluster):
    """A user's own program, and a function that edits it. The tests that use it run in this order."""
    project = new_project(program=PROGRAM)
    given = {"kubeconfig": str(cluster.kubeconfig), "rack": "r1", "size": "1", "command": "true"}

    def edited(**edits):
        (project.folder / "given.json").write_text(json.dumps(given | edits))
        return Stack(project.stack, project.folder, env=sandbox.environment())

    return edited


def stopped(stack):
    with pytest.raises(StoppedError) as error:
        stack.up(stop_at=Level.DISRUPTIVE)
    return error.value.review


def test_an_adoption_is_a_diff_against_the_live_object(own, cluster):
    cluster.api.apply(CONFIG_MAP.new("thing", "default", data={"size": "9"}), manager="somebody")
    review = stopped(own())
    [change] = [each for each in review.changes if each.kind == "ConfigMap"]
    assert (change.action, Field("data.size", "9", "1") in change.fields) == ("adopt", True)
    own().up(reviewed=review)


def test_a_label_passes_the_gate_and_a_field_without_a_rule_stops_it(own, cluster):
    assert_found(stopped(own(size="2")), Level.DISRUPTIVE, f"{UNJUDGED}changing `data.size`")
    own(rack="r2").up(stop_at=Level.NOTICE)
    live = cluster.api.get(CONFIG_MAP.ref("thing", "default"))
    assert (label(live, "rack"), live["data"]) == ("r2", {"size": "1"})


def test_an_edit_to_a_resource_of_another_provider_is_unjudged(own):
    assert_found(stopped(own(rack="r2", command="false")), Level.DISRUPTIVE, f"mine: {UNJUDGED}")


def test_undoing_a_hand_edit_is_judged_like_any_edit(own, cluster):
    cluster.api.patch(CONFIG_MAP.ref("thing", "default"), {"data": {"size": "by hand"}})
    with pytest.raises(StoppedError) as error:
        own(rack="r2").up(stop_at=Level.DISRUPTIVE, refresh=True)
    assert_found(error.value.review, Level.DISRUPTIVE, "changing `data.size`")
    assert "undoes a hand edit" in markdown(error.value.review)


def test_a_hand_edit_that_another_edit_undoes_is_shown_without_a_refresh(own, cluster):
    cluster.api.patch(CONFIG_MAP.ref("thing", "default"), {"data": {"size": "5"}})
    review = own(rack="r3").preview()
    [change] = [each for each in review.changes if each.kind == "ConfigMap"]
    assert Field("data.size (live)", "5", "1") in change.fields
    assert_found(review, Level.DISRUPTIVE, "changing `data.size`")
