"""One backed-up Rancher's life, in order: from its first backup to a new cluster."""

import json
import re
import time

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.components.common.metal3 import HOST
from metalfleet.components.rancher import agent, kinds, registration
from metalfleet.components.rancher.backup.history import restore_name
from metalfleet.components.rancher.backup.objects import BACKUP, OPERATOR, RESTORE
from metalfleet.kube.client.connection import uid_of
from metalfleet.kube.objects import NAMESPACE, SECRET, Kind, Ref, is_true, merge, secret_text
from metalfleet.kube.resources.guard import lifecycle_of
from metalfleet.sandbox import bundle
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from support import rancher as given
from support.direct import DirectStack
from support.estate import state_lost
from support.rancher import OIDC, PASSWORD, SERVER, back_up, backup_file, eventually, gives_up
from support.settings import on

ADA, BOB = ({"username": name, "password": PASSWORD} for name in ("ada", "bob"))
SECOND_KEY = SecretStr("the-second-encryption-key-2")
ROTATED = {
    "encryptionKey": SECOND_KEY,
    "previousEncryptionKeys": [given.BACKUP["encryptionKey"]],
    "s3": {"secretKey": SecretStr("second-s3-secret")},
}
CAPI_CLUSTER = Kind("cluster.x-k8s.io/v1beta2", "Cluster")


class Life:
    def __init__(self, sandbox, home, edge):
        self.sandbox, self.home, self.edge, self.stack = sandbox, home, edge, DirectStack(sandbox)
        self.bucket = sandbox.folder / "s3" / home.name
        backup = merge(given.BACKUP, {"s3": {"bucket": home.name}})
        server = {**SERVER, "port": free_port(), "version": "2.14.4", "replicas": 1, "backup": backup}
        content = {"users": [ADA], "login": OIDC, "imports": ["edge"], "settings": {"ui-pl": "Acme"}}
        self.settings = {"cluster": "home", "server": server, "content": content}

    def config(self, content=(), backup=(), **server):
        edit = {"server": {**server, "backup": dict(backup)}, "content": dict(content)}
        return {**on(self.sandbox, home=self.home, edge=self.edge), "rancher": merge(self.settings, edit)}

    def keep(self, **edit):
        config = self.config(**edit)
        changed = self.stack.up(config)
        self.settings = config["rancher"]
        return changed

    def files(self, pattern="*"):
        return sorted(each.name for each in self.bucket.glob(pattern))

    def usernames(self):
        return {each["username"] for each in self.home.api.list(kinds.USER)}

    def health(self, name):
        [saved] = [each for each in self.stack.state.values() if each.declared.name == name]
        return lifecycle_of(saved.inputs, self.home.api).health()


@pytest.fixture(scope="module")
def life(sandbox, start_cluster):
    bundle.write(sandbox.bundle, artifacts.RANCHER.at("2.14.4"))
    life = Life(sandbox, start_cluster(), start_cluster())
    Simulator(life.home).serve([Served(CAPI_CLUSTER, "clusters"), Served(HOST, "baremetalhosts")])
    life.keep()
    return life


def test_the_first_up_ends_with_a_backup_in_the_bucket(life):
    [file] = life.files()
    assert file.startswith("metalfleet-2.14.4-")
    file = back_up(life.home)
    assert "ada" in {each.get("username") for each in json.loads((life.bucket / file).read_text())["objects"]}
    [state] = life.health("rancher-backup-schedule").values()
    assert state.done
    assert state.message.endswith(f" min old: {file}")
    assert life.stack.preview(life.config()) == {}


def test_backups_that_fail_show_in_status_and_reviews_and_hold_up_no_up(life, capsys):
    ref, due = BACKUP.ref("metalfleet-2.14.4"), {"status": {"nextSnapshotAt": "2026-01-01T02:00:00Z"}}
    with life.home.asleep("Backup"):
        life.home.api.patch(ref, due, status=True)
        assert life.health("rancher-backup-schedule")["backups"].phase == "overdue"
        life.home.set_fault("Backup/metalfleet-2.14.4", "connection refused")
    eventually(lambda: life.health("rancher-backup-schedule")["backups"].phase == "failing")
    state = life.health("rancher-backup-schedule")["backups"]
    assert not state.done
    assert state.message.startswith("connection refused; the last good one is ")
    assert life.stack.up(life.config()) == {}
    assert "notice: Rancher's backups: are failing; the last good one is from" in capsys.readouterr().err
    life.home.set_fault("Backup/metalfleet-2.14.4", None)
    eventually(lambda: "last good backup" in life.health("rancher-backup-schedule"))


def test_a_reclaim_takes_no_backup_and_sees_a_lower_retention(life, capsys):
    """Either would delete files."""
    before = life.files()
    with state_lost(life.stack):
        life.stack.preview(life.config(backup={"retention": 1}))
        assert "all but the newest 1 scheduled ones are deleted" in capsys.readouterr().err
        life.stack.up(life.config())
    assert life.files() == before


def test_a_wrong_login_fails_the_up_and_reverting_it_brings_the_backups_back(life):
    with pytest.raises(Failure, match=r"could not be backed up: .*Access Denied"):
        life.stack.up(life.config(backup={"s3": {"secretKey": SecretStr("wrong")}}))
    life.stack.up(life.config())
    assert life.health("rancher-backup-schedule")["last good backup"].done


def test_a_new_key_must_keep_the_old_one(life):
    with pytest.raises(Failure, match="add that to `previousEncryptionKeys`"):
        life.stack.preview(life.config(backup={"encryptionKey": SECOND_KEY}))


def test_a_file_that_cannot_be_read_fails_at_once_and_leaves_no_restore(life):
    with pytest.raises(Failure, match=r"could not be read: .*no backups found"):
        life.stack.up(
            life.config(
                backup={"restore": {"file": backup_file("2.14.4", cluster=life.home), "prune": False}}
            )
        )
    assert life.home.api.list(RESTORE) == []
    life.stack.up(life.config())


def test_another_ranchers_backup_is_refused(life):
    with pytest.raises(Failure, match="was taken on another cluster"):
        life.stack.preview(life.config(backup={"restore": {"file": backup_file("2.14.4"), "prune": False}}))


def test_pruning_a_cluster_is_refused(life):
    with pytest.raises(Failure, match=r"Cluster fleet-default/edge.*: was made since the backup, so pruning"):
        life.stack.preview(
            life.config(backup={"restore": {"file": backup_file("2.14.4", cluster=life.home)}})
        )


def test_pruning_what_holds_hosts_or_machines_is_refused(life):
    file, api = life.files()[-1], life.home.api
    time.sleep(1)
    machine = Kind(CAPI_CLUSTER.api_version, "Machine")
    Simulator(life.home).serve([Served(machine, "machines")])
    api.apply(NAMESPACE.new("machines"))
    spec = {"clusterName": "own", "bootstrap": {"dataSecretName": "none"}}
    spec["infrastructureRef"] = {"apiGroup": "example.com", "kind": "Metal", "name": "n1"}
    api.apply(NAMESPACE.new("user-racks"))
    held = [
        api.apply(HOST.new("n1", "user-racks", spec={"online": False})),
        api.apply(machine.new("n1", "machines", spec=spec)),
        api.apply(machine.new("guest-1", kinds.FLEET_DEFAULT, spec=spec)),
    ]
    with pytest.raises(Failure, match="pruning would delete the hosts") as refused:
        life.stack.preview(life.config(backup={"restore": {"file": file}}))
    [line] = [each for each in str(refused.value).splitlines() if "delete the hosts" in each]
    assert "Namespace user-racks" in line
    assert "machines.cluster.x-k8s.io" in line
    refused.match("Machine fleet-default/guest-1: was made since the backup, so pruning would abandon")
    life.stack.preview(life.config(backup={"restore": {"file": file, "prune": False}}))
    for ref in map(Ref.of, held):
        api.delete(ref)


def test_a_restore_says_what_it_prunes_and_the_same_up_converges(life, capsys):
    file, api = life.files()[-1], life.home.api
    time.sleep(1)
    api.apply(kinds.USER.new("u-mallory", username="mallory"))
    api.apply(NAMESPACE.new("user-service"))
    api.apply(NAMESPACE.new("self-managed"))
    own = api.apply(CAPI_CLUSTER.new("own", "self-managed", spec={"paused": True}))
    later = {"users": [ADA, BOB], "settings": {"ui-pl": "Later"}, "adminPassword": SECOND_KEY}
    life.keep(content=later, backup=ROTATED)
    restoring = life.config(backup={"restore": {"file": file}})
    capsys.readouterr()
    life.stack.preview(restoring)
    [pruned] = [
        line for line in capsys.readouterr().err.splitlines() if line.endswith("so the restore deletes it")
    ]
    assert "User u-mallory" in pruned
    assert kinds.derived_name("u", "ada") not in pruned

    life.stack.up(restoring)
    assert re.search("Namespace user-service.*: was made since the backup", capsys.readouterr().err)
    assert life.usernames() == {"admin", "ada", "bob"}
    assert kinds.setting(api, "ui-pl") == "Later"
    assert (
        secret_text(api.get(SECRET.ref("metalfleet-s3", OPERATOR.namespace)), "secretKey")
        == "second-s3-secret"
    )
    assert api.get(CAPI_CLUSTER.ref("own", "self-managed"))["metadata"]["uid"] == own["metadata"]["uid"]
    life.stack.refresh()
    assert life.stack.preview(restoring) == {}

    life.stack.up(life.config(backup={"restore": {"file": file, "prune": False}}))
    assert life.home.events("restores") == [file]
    life.stack.up(life.config())


@pytest.mark.long
def test_a_restore_that_stops_half_way_is_withdrawn_by_reverting(life):
    file = back_up(life.home)
    with life.home.fault(f"Restore/{restore_name(file, 1)}", "webhook"):
        gives_up(lambda: life.stack.up(life.config(backup={"restore": {"file": file}})), "error restoring")
        life.stack.up(life.config())
        assert (life.home.api.list(RESTORE), life.stack.deferred()) == ([], {})
    assert life.stack.preview(life.config()) == {}


def test_an_upgrade_waits_for_a_backup_by_the_old_operator(life):
    with life.home.fault("Backup/metalfleet-2.14.4-before-upgrade", "the bucket is full"):
        with pytest.raises(Failure, match="could not be backed up: the bucket is full"):
            life.stack.up(life.config(version="2.15.0"))
        assert kinds.setting(life.home.api, "server-version") == "v2.14.4"
    life.keep(version="2.15.0")
    before = life.files("*before-upgrade*")[-1]  # The operator may have retried the first one meanwhile.
    [scheduled] = life.files("metalfleet-2.15.0-*")
    assert life.home.events("backups")[-2:] == [f"{before} by v10.0.5", f"{scheduled} by v11.0.0"]
    assert [each.message for each in life.health("rancher-backup-before-upgrade").values()] == [before]


def test_the_backup_before_an_upgrade_is_the_way_back(life):
    file = life.files("*before-upgrade*")[-1]
    with pytest.raises(Failure, match=r"2\.14\.4 is a downgrade"):
        life.stack.preview(life.config(version="2.14.4"))
    back = life.config(version="2.14.4", backup={"restore": {"file": file}})
    life.stack.up(back)
    assert kinds.setting(life.home.api, "server-version") == "v2.14.4"
    assert life.home.events("restores")[-1] == file
    assert life.stack.preview(back) == {}

    life.stack.up(life.config())
    with pytest.raises(Failure, match=r"backup\.restore\.attempt: was restored here before"):
        life.stack.preview(back)


def test_a_new_stack_restores_onto_a_new_cluster_and_registers_nothing_again(life, start_cluster):
    def agents():
        secrets = life.edge.api.list(SECRET, kinds.SYSTEM_NAMESPACE)
        return [each["metadata"]["resourceVersion"] for each in (life.edge.api.get(agent.AGENT), *secrets)]

    before, ca = agents(), life.stack.outputs["rancher"]["ca"]
    restore = {"restore": {"file": back_up(life.home)}}
    old_uid = uid_of(life.home.api)
    life.sandbox.remove(life.home.name)
    life.home, life.stack = start_cluster(), DirectStack(life.sandbox)
    with pytest.raises(Failure, match=r"hostname: agents dial https://rancher\.localhost"):
        life.stack.up(life.config(backup=restore, hostname="other.localhost"))
    assert life.home.api.get(kinds.SERVER) is None

    life.stack.up(life.config(backup=restore))
    assert life.usernames() == {"admin", "ada", "bob"}
    assert life.stack.deferred() == {}
    assert is_true(life.home.api.get(kinds.MANAGEMENT_CLUSTER.ref(kinds.cluster_id("edge"))), "Connected")
    url = agent.server(life.edge.api)
    # What the old stack's `destroy` does there.
    registration.leave(life.edge.api, kinds.cluster_id("edge"), url, is_harvester=False, home=old_uid)
    assert (agents(), life.stack.outputs["rancher"]["ca"]) == (before, ca)
    life.stack.refresh()
    assert life.stack.preview(life.config(backup=restore)) == {}
    assert life.stack.preview(life.config(backup=merge(restore, {"restore": {"attempt": 2, "prune": False}})))


def test_removing_the_backups_keeps_the_files_and_the_crds(life):
    files, config = life.files(), life.config()
    config["rancher"]["server"].pop("backup")
    life.stack.up(config)
    assert life.home.api.get(OPERATOR) is None
    assert life.home.api.serves(BACKUP)
    assert (life.home.api.list(BACKUP), life.files()) == ([], files)
    life.stack.up(life.config())
    assert len(life.files()) == len(files) + 1


def test_the_new_stack_can_remove_an_import(life):
    config = life.config()
    config["rancher"]["content"]["imports"] = []
    life.stack.up(config)
    assert agent.server(life.edge.api) is None
