"""`metalfleet discover` on an estate that somebody else made, and the stack that it writes. The tests run in order."""

import json
import os
from random import Random
from unittest import mock

import pytest
import yaml
from pydantic import SecretStr

from metalfleet.automation import Stack
from metalfleet.automation.discovery import files_of, save
from metalfleet.base import go_yaml
from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.cli.main import main
from metalfleet.components.cluster_api.kinds import IP_POOL
from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.components.harvester_mcm.kinds import IMAGE, MACHINE_CONFIG
from metalfleet.components.rancher import kinds
from metalfleet.kube.objects import SECRET, Kind, Ref, merge
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.stacks.discovery.estate import Estate, discover
from support import bare_metal, harvester_mcm, ocm_fleet
from support.direct import DirectStack
from support.estate import disown, metalfleet, workloads
from support.harvester_mcm import guest, pool
from support.leaks import leaked
from support.rancher import eventually, run_rancher
from support.settings import mistakes, on

PASSWORD = "s3cret-of-the-estate"
PRIVATE = f"https://reader:{PASSWORD}@images.example.com/private.qcow2"
CONTENT = {
    "settings": {"ui-pl": "Example"},
    "users": [{"username": "dave", "password": SecretStr(PASSWORD), "displayName": "Dave"}],
    "roles": [{"name": "rt-x7k2m", "displayName": "Viewer", "context": "project", "rules": [{"resources": ["pods"], "verbs": ["get"]}]}],
    "projects": [{"name": "Shop", "namespaces": ["shop"], "quota": {"pods": "20"}, "namespaceQuota": {"pods": "10"}}],
    "gitRepos": [harvester_mcm.REPO],
}  # fmt: skip
THEIRS = {
    "rancher": {"cluster": "mgmt", "existing": True, "content": CONTENT},
    "bareMetal": bare_metal.fleet(),
    "harvesterMcm": harvester_mcm.settings(guest("web", pool("servers"), pool("workers", roles=["worker"]))),
    **ocm_fleet.fleet(
        ocm_fleet.spoke("edge", labels={"region": "north"}, clusterSet="sites"),
        clusterSets=[{"name": "sites"}],
        placements=[{"name": "north", "namespace": "apps", "clusterSets": ["sites"], "matchLabels": {"region": "north"}}],
    ),
}  # fmt: skip
HOSTS = {
    "idle": {},
    "imaged": {"image": bare_metal.IMAGE, "rootDeviceHints": bare_metal.HINTS},
    "no-hints": {"image": bare_metal.IMAGE, "automatedCleaningMode": "disabled"},
    "behind-a-login": {"image": bare_metal.IMAGE | {"url": PRIVATE}, "rootDeviceHints": bare_metal.HINTS},
    "external": {"externallyProvisioned": True},
}


class Found:
    def __init__(self, project, mgmt, harvester):
        self.project, self.mgmt, self.harvester = project, mgmt, harvester
        run_rancher(mgmt)
        DirectStack(project.sandbox).up(on(project.sandbox, mgmt=mgmt, harvester=harvester) | THEIRS)
        self._by_hand()
        for each in (mgmt, harvester):
            disown(each.api)
        self.before = self.live()
        self.clusters = [f"mgmt={mgmt.kubeconfig}", f"harvester={harvester.kubeconfig}"]
        self.printed = metalfleet(project, "discover", *self.clusters, "--stack=found")
        self.file = project.folder / "Pulumi.found.yaml"
        self.written = "".join(each.read_text() for each in project.folder.glob("*.found.*"))
        self.config = {
            key.removeprefix("metalfleet:"): value
            for key, value in yaml.safe_load(self.file.read_text())["config"].items()
        }
        self.config["bareMetal"]["hosts"] = str(project.folder / self.config["bareMetal"]["hosts"])
        self.stack = DirectStack(project.sandbox)

    def _by_hand(self):
        api, login = self.mgmt.api, {"username": "metal", "password": PASSWORD}
        for name, fields in HOSTS.items():
            api.apply(SECRET.new(f"{name}-bmc-secret", "metal3", stringData=login), manager="somebody")
            spec = merge(
                bare_metal.host(),
                {"online": True, "bmc": {"credentialsName": f"{name}-bmc-secret"}, **fields},
            )
            del spec["name"]
            api.apply(HOST.new(name, "metal3", labels={"rack": "1e3"}, spec=spec), manager="somebody")
        spec = {
            "displayName": "Leap 15.6",
            "sourceType": "download",
            "url": "https://images.example.com/leap.img",
        }
        self.harvester.api.apply(IMAGE.new("image-x7k2m", "default", spec=spec), manager="somebody")
        spec |= {"displayName": "Private", "url": PRIVATE}
        self.harvester.api.apply(IMAGE.new("image-private", "default", spec=spec), manager="somebody")
        repo = {
            "repo": f"https://{PASSWORD}@git.example.com/private",
            "targets": [{"clusterName": "harvester"}],
        }
        api.apply(kinds.GIT_REPO.new("private", kinds.FLEET_DEFAULT, spec=repo), manager="somebody")
        api.apply(
            kinds.SETTING.new("ui-issues", value=f"https://help.example.com/?key={PASSWORD}"),
            manager="somebody",
        )
        settled = ["available", "externally provisioned", *["provisioned"] * 3]
        eventually(lambda: sorted(map(phase, api.list(HOST))) == settled)

    def live(self):
        """With what the simulators did to machines, and each Secret's content."""
        found = {}
        for each in (self.mgmt, self.harvester):
            secrets = {Ref.of(one): one.get("data") for one in each.api.list(SECRET)}
            there = workloads(each.api) | {
                ref: data for ref, data in secrets.items() if not ref.name.startswith("metalfleet.")
            }
            there |= {subject: each.events(subject) for subject in (*HOSTS, "guest/web", "images")}
            # Fleet reads a repository again after any write, and the simulator's Bundle names the Job that did.
            for ref in [ref for ref in there if getattr(ref, "kind", None) == "Bundle"]:
                there[ref][1].pop("job", None)
            found |= {f"{each.name}: {key}": value for key, value in there.items()}
        return found

    def changes_since(self, before):
        now = self.live()
        return {
            key: (before.get(key), now.get(key)) for key in {*before, *now} if before.get(key) != now.get(key)
        }

    def with_pool(self, **fields):
        [web] = self.config["harvesterMcm"]["adoptedGuests"]
        return merge(
            self.config, {"harvesterMcm": {"adoptedGuests": [merge(web, {"pools": {"workers": fields}})]}}
        )


@pytest.fixture(scope="module")
def found(new_project, start_cluster):
    return Found(new_project(), start_cluster(), start_cluster("harvester"))


def test_it_changes_nothing_and_shows_no_secret(found):
    assert found.changes_since(found.before) == {}
    assert leaked([PASSWORD, "token-of-edge"], found.printed, found.written) == []


def test_it_finds_every_part(found):
    content, mcm, ocm = (
        found.config["rancher"]["content"],
        found.config["harvesterMcm"],
        found.config["ocmFleet"],
    )
    assert content["settings"]["ui-pl"] == "Example"
    assert "dave" in [each["username"] for each in content["users"]]
    assert [each["displayName"] for each in content["roles"]] == ["Viewer"]
    assert [(each["name"], each["namespaces"]) for each in content["projects"]] == [("Shop", ["shop"])]
    assert [each["name"] for each in content["gitRepos"]] == ["apps"]
    assert [(each["name"], each["vlan"]) for each in mcm["networks"]] == [("vlan100", 100)]
    assert ("leap-15-6", "image-x7k2m") in [(each["name"], each["id"]) for each in mcm["images"]]
    assert mcm["adoptedGuests"][0]["pools"]["workers"]["network"] == "vlan100"
    assert [(each["labels"], each["clusterSet"]) for each in ocm["spokes"]] == [
        ({"region": "north"}, "sites")
    ]
    assert [each["name"] for each in ocm["placements"]] == ["north"]
    hosts = yaml.safe_load((found.project.folder / "hosts.found.mgmt-metal3.yaml").read_text())["hosts"]
    assert {each["name"]: each.get("image") for each in hosts} == {
        "behind-a-login": None,
        "idle": None,
        "imaged": bare_metal.IMAGE,
        "no-hints": None,
    }


def test_it_lists_what_it_leaves_out(found):
    assert "BareMetalHost metal3/external: adopting it would change spec." in found.printed
    assert "cannot adopt one" in found.printed
    assert "ui-issues, GitRepo fleet-default/private: has a URL with a login" in found.printed


def test_it_lists_an_older_cluster_apis_clusters_and_pools(start_cluster):
    cluster, kind = start_cluster("edge"), Kind("cluster.x-k8s.io/v1beta1", "Cluster")
    with mock.patch.dict(os.environ, METALFLEET_UPSTREAM=""):
        Simulator(cluster).serve([Served(kind, "clusters"), Served(IP_POOL, "ippools")])
    for each in (kind, IP_POOL):
        cluster.api.apply(each.new("old", "default"))
    left = discover({"edge": {"kubeconfig": str(cluster.kubeconfig)}}).left
    assert [each.subject for each in left] == ["Cluster default/old", "IPPool default/old"]


def test_with_changes_takes_that_too_and_no_file_is_overwritten(found, tmp_path, capsys):
    command = ["discover", *found.clusters, "--with-changes", f"--into={tmp_path}"]
    assert main(command) == 0
    assert "name: external" in (tmp_path / "hosts.prod.mgmt-metal3.yaml").read_text()
    assert main(command) == 1
    assert "nothing is overwritten" in capsys.readouterr().err


def test_the_first_review_shows_no_change_to_a_live_object(found):
    review = Stack("found", found.project.folder, env=found.project.sandbox.environment()).preview()
    assert review.at_least(Level.DISRUPTIVE) == []
    edits = [field for each in review.changes if each.action == "adopt" for field in each.fields]
    assert [each for each in edits if each.old is not None or "metadata." not in each.path] == []
    adopted = {each.name for each in review.changes if each.action == "adopt"}
    assert {"idle", "imaged", "no-hints", "user dave", "edge", "hub", "network default/vlan100"} <= adopted


def test_the_first_up_changes_none_and_provisioned_hosts_keep_their_image(found):
    found.stack.up(found.config)
    assert found.changes_since(found.before) == {}
    assert found.stack.preview(found.config) == {}


def test_what_a_stack_has_is_not_discovered_again(found, tmp_path, capsys):
    main(["discover", *found.clusters, "--all", f"--into={tmp_path}"])
    [owned] = [
        line
        for line in capsys.readouterr().out.splitlines()
        if line.startswith("  mgmt") and "belongs to a stack" in line
    ]
    assert "metal3/no-hints" in owned
    assert not [*tmp_path.glob("hosts.*")]


def test_an_adopted_guests_pool_is_edited_and_only_that_pool_is_rebuilt(found, capsys):
    def config_of_workers():
        pools = harvester_mcm.provisioning_cluster(found.mgmt, "web")["spec"]["rkeConfig"]["machinePools"]
        return found.mgmt.api.get(
            MACHINE_CONFIG.ref(pools[1]["machineConfigRef"]["name"], kinds.FLEET_DEFAULT)
        )

    was, before = config_of_workers(), len(found.mgmt.events("guest/web"))
    edited = found.with_pool(memoryGib=16, image="leap-15-6")
    found.stack.preview(edited)
    assert "pool workers: its machines are replaced" in capsys.readouterr().err
    found.stack.up(edited)
    now = config_of_workers()
    assert {key for key in now if now[key] != was[key]} == {"metadata", "memorySize", "diskInfo"}
    assert (now["memorySize"], json.loads(now["diskInfo"])["disks"][0]["imageName"]) == (
        "16",
        "default/image-x7k2m",
    )
    events = found.mgmt.events("guest/web")[before:]
    assert len(events) == 2
    assert all("web-workers-" in each for each in events)
    assert found.stack.preview(edited) == {}


def test_a_login_that_is_not_on_the_cluster_is_refused(found):
    moved = {"bareMetal": {"hostOverrides": {"idle": {"bmc": {"credentialsName": "absent"}}}}}
    with pytest.raises(Failure, match=r"idle: `bmc\.credentialsName` names no Secret"):
        found.stack.preview(merge(found.with_pool(memoryGib=16, image="leap-15-6"), moved))


def test_everything_outlives_the_stack(found):
    found.stack.up(
        merge(found.with_pool(memoryGib=16, image="leap-15-6"), {"ocmFleet": {"hub": {"protect": False}}})
    )
    before = found.live()
    found.stack.destroy()
    assert found.changes_since(before) == {}


def test_a_host_has_a_login_or_names_one():
    [mistake, _] = mistakes(
        {"bareMetal": bare_metal.fleet(bare_metal.host(bmc={"credentialsName": "theirs"}))}
    )
    assert "cannot go with `credentialsName`" in mistake


def test_text_that_looks_like_anything_else_stays_text_for_pulumi(tmp_path):
    random = Random(1)
    texts = ["y", "No", "~", "null", "1e3", "0o7", "1_0", "2027-01-04", "a: b", "<<", "x\ny"]
    texts += ["".join(random.choices("01e.-+xo_:nY #", k=random.randint(1, 4))) for _ in range(300)]
    file = tmp_path / "Pulumi.prod.yaml"
    save(files_of(Estate({"rancher": [{"name": "r", "texts": texts}]}), {}, file))
    assert go_yaml.load(file)["config"]["metalfleet:rancher"]["texts"] == texts
