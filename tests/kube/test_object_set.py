"""ObjectSet's promises, against a real API server."""

import random
import shutil

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.kube import Cluster
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.api import Api
from metalfleet.kube.client.connection import uid_of
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, NAMESPACE, SECRET, Ref, label, merge, secret_text
from metalfleet.sandbox.system import deployment
from support.direct import DirectStack


class Seeded(SetLifecycle):
    created_only = {"ConfigMap": [("data", "seed")]}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(simulate=False)


@pytest.fixture
def space(cluster, unique):
    cluster.api.apply(NAMESPACE.new(unique))
    return unique


@pytest.fixture
def declaring(cluster):
    def declaring(*objects, name="things", on=cluster, cluster_name="mgmt", **options):
        def program():
            target = Cluster(cluster_name, kubeconfig=on.kubeconfig)
            target.objects(name, objects, parent=target, **options)

        return program

    return declaring


def contents(cluster, space):
    return {each["metadata"]["name"]: each.get("data") for each in cluster.api.list(CONFIG_MAP, space)}


def test_only_what_changed_is_sent(direct, declaring, space, monkeypatch):
    maps = [CONFIG_MAP.new(f"m{n}", space, data={"n": str(n)}) for n in range(30)]
    direct.up(declaring(*maps))
    sent, apply = [], Api.apply
    monkeypatch.setattr(Api, "apply", lambda api, obj, **kw: (sent.append(obj), apply(api, obj, **kw))[1])
    direct.up(declaring(merge(maps[0], {"data": {"n": "edited"}}), *maps[1:]))
    assert [obj["metadata"]["name"] for obj in sent if obj["kind"] == "ConfigMap"] == ["m0"]


def test_a_field_that_leaves_the_program_leaves_the_object_but_others_fields_stay(
    direct, declaring, cluster, space
):
    direct.up(declaring(SECRET.new("s", space, stringData={"kept": "1", "dropped": "2"})))
    cluster.api.patch(SECRET.ref("s", space), {"stringData": {"theirs": "3"}}, manager="controller")
    direct.up(declaring(SECRET.new("s", space, stringData={"kept": "1"})))
    assert set(cluster.api.get(SECRET.ref("s", space))["data"]) == {"kept", "theirs"}


def test_reverting_a_half_applied_edit_really_reverts_it(direct, declaring, cluster, space):
    good = CONFIG_MAP.new("a", space, data={"v": "1"})
    direct.up(declaring(good))
    edit = [
        merge(good, {"data": {"v": "2", "extra": "x"}}),
        CONFIG_MAP.new("b", space),
        CONFIG_MAP.new("BAD", space),
    ]
    with pytest.raises(Failure, match="BAD"):
        direct.up(declaring(*edit))
    assert contents(cluster, space) == {"a": {"v": "2", "extra": "x"}, "b": None}
    assert direct.up(declaring(good)) == {"things": "update"}
    assert contents(cluster, space) == {"a": {"v": "1"}}
    assert direct.up(declaring(good)) == {}


@pytest.mark.parametrize("then", ["up", "destroy"])
def test_what_a_failed_create_made_is_not_lost_track_of(direct, declaring, cluster, space, then):
    with pytest.raises(Failure):
        direct.up(declaring(CONFIG_MAP.new("made", space), CONFIG_MAP.new("BAD", space)))
    assert list(contents(cluster, space)) == ["made"]
    if then == "up":
        direct.up(declaring(CONFIG_MAP.new("other", space)))
        assert list(contents(cluster, space)) == ["other"]
    direct.destroy()
    assert contents(cluster, space) == {}


def test_refresh_finds_hand_edits_by_name_and_up_repairs_them(direct, declaring, cluster, space):
    resources = {"requests": {"cpu": "1000m"}}
    program = declaring(
        SECRET.new("s", space, stringData={"password": "right"}),
        CONFIG_MAP.new("gone", space),
        deployment("normalised", space, "image", resources=resources),
        wait=False,
    )
    direct.up(program)
    cluster.api.patch(SECRET.ref("s", space), {"stringData": {"password": "edited"}}, manager="kubectl")
    cluster.api.delete(CONFIG_MAP.ref("gone", space))
    direct.refresh()
    [drift] = [saved.inputs["drift"] for saved in direct.state.values() if "drift" in saved.inputs]
    assert sorted(drift.values()) == [
        f"ConfigMap {space}/gone is missing",
        f"Secret {space}/s differs at data.password",
    ]
    direct.up(program)
    assert secret_text(cluster.api.get(SECRET.ref("s", space)), "password") == "right"
    assert list(contents(cluster, space)) == ["gone"]
    direct.refresh()
    assert direct.up(program) == {}


def test_a_field_written_only_at_creation_is_left_to_others(direct, declaring, cluster, space):
    direct.up(declaring(CONFIG_MAP.new("m", space, data={"seed": "first", "v": "1"}), lifecycle=Seeded))
    cluster.api.patch(CONFIG_MAP.ref("m", space), {"data": {"seed": "theirs"}}, manager="controller")
    direct.up(declaring(CONFIG_MAP.new("m", space, data={"seed": "first", "v": "2"}), lifecycle=Seeded))
    assert contents(cluster, space) == {"m": {"seed": "theirs", "v": "2"}}


@pytest.mark.parametrize("renamed", [{"name": "renamed"}, {"cluster_name": "renamed"}])
def test_a_rename_deletes_nothing(direct, declaring, cluster, space, renamed):
    obj = CONFIG_MAP.new("m", space)
    direct.up(declaring(obj))
    uid = cluster.api.get(CONFIG_MAP.ref("m", space))["metadata"]["uid"]
    direct.up(declaring(obj, **renamed))
    assert cluster.api.get(CONFIG_MAP.ref("m", space))["metadata"]["uid"] == uid
    direct.destroy()
    assert contents(cluster, space) == {}


def test_namespaces_are_shared_and_outlive_their_stack(direct, declaring, cluster, sandbox, unique):
    other = DirectStack(sandbox)
    direct.up(declaring(NAMESPACE.new(unique, labels={"first": "1"})))
    other.up(declaring(NAMESPACE.new(unique, labels={"second": "2"})))
    other.destroy()
    direct.destroy()
    live = cluster.api.get(NAMESPACE.ref(unique))
    assert "deletionTimestamp" not in live["metadata"]
    assert [label(live, key) for key in ("first", OWNER)] == ["1", "released"]


def test_a_patch_needs_its_object_and_gives_back_only_its_fields(direct, declaring, cluster, space):
    patch = declaring(CONFIG_MAP.new("theirs", space, data={"ours": "1"}), patch=True)
    with pytest.raises(Failure, match="does not exist, so it cannot be edited"):
        direct.up(patch)
    cluster.api.apply(CONFIG_MAP.new("theirs", space, data={"own": "0"}), manager="controller")
    direct.up(patch)
    assert contents(cluster, space) == {"theirs": {"own": "0", "ours": "1"}}
    direct.destroy()
    assert contents(cluster, space) == {"theirs": {"own": "0"}}


def test_an_unknown_field_is_refused_and_no_secret_is_quoted(direct, declaring, space):
    with pytest.raises(Failure, match="replicaz"):
        direct.up(declaring(merge(deployment("d", space, "image"), {"spec": {"replicaz": 1}})))
    with pytest.raises(Failure, match=r'Invalid value: "\[secret\]"') as failure:
        direct.up(declaring(CONFIG_MAP.new("m", space, labels={"k": SecretStr("hunter two")})))
    assert "hunter" not in str(failure.value)


def test_a_wait_that_times_out_names_what_is_not_ready(direct, declaring, cluster, space):
    with pytest.raises(Failure, match=f"(?s)gave up waiting for things.*Deployment {space}/d: rolling out"):
        direct.up(declaring(deployment("d", space, "image"), timeout=1))
    direct.destroy()
    assert cluster.api.list(DEPLOYMENT, space) == []


def test_a_kubeconfig_that_leads_elsewhere_is_refused(direct, declaring, start_cluster, space):
    elsewhere, obj = start_cluster(simulate=False), CONFIG_MAP.new(space, "default")
    direct.up(declaring(obj))
    with pytest.raises(
        Failure, match="refused: cluster mgmt: the kubeconfig now leads to a different cluster"
    ):
        direct.up(declaring(obj, on=elsewhere))
    with pytest.raises(Failure, match="would move to another cluster"):
        direct.up(declaring(obj, on=elsewhere, cluster_name="second"))
    assert contents(elsewhere, "default") == {}


def test_two_sets_cannot_declare_one_object(direct, cluster):
    def program():
        target = Cluster("mgmt", kubeconfig=cluster.kubeconfig)
        for name in ("one", "two"):
            target.objects(name, [CONFIG_MAP.new("m", "default")], parent=target)

    with pytest.raises(Failure, match="one and two both declare ConfigMap default/m"):
        direct.preview(program)


def test_a_destroy_is_refused_on_another_cluster_and_a_rebuilt_one_is_filled_again(
    direct, cluster, start_cluster, space, tmp_path
):
    file, obj, rebuilt = (
        tmp_path / "kubeconfig",
        CONFIG_MAP.new(space, "default"),
        start_cluster(simulate=False),
    )

    def program(uid=None):
        target = Cluster("mgmt", kubeconfig=file, uid=uid)
        target.objects("things", [obj], parent=target)

    shutil.copy(cluster.kubeconfig, file)
    direct.up(program)
    before = list(direct.state)
    shutil.copy(rebuilt.kubeconfig, file)
    uid = uid_of(rebuilt.api)
    with pytest.raises(Failure, match=f'set `uid: "{uid}"` on it and run `pulumi up --refresh`'):
        direct.destroy()
    assert list(direct.state) == before
    direct.refresh()
    direct.up(lambda: program(uid))
    assert rebuilt.api.get(Ref.of(obj))
    direct.destroy()
    assert rebuilt.api.get(Ref.of(obj)) is None


def test_a_rename_that_is_reverted_before_the_old_set_went_deletes_nothing(direct, declaring, cluster, space):
    obj = CONFIG_MAP.new("m", space)
    direct.up(declaring(obj))
    before, uid = dict(direct.state), cluster.api.get(Ref.of(obj))["metadata"]["uid"]
    direct.interrupted(declaring(obj, name="renamed"))
    assert before.keys() < direct.state.keys()
    direct.up(declaring(obj))
    assert cluster.api.get(Ref.of(obj))["metadata"]["uid"] == uid
    direct.destroy()
    assert contents(cluster, space) == {}


def test_a_set_whose_removal_stopped_half_way_is_applied_again(direct, declaring, cluster, space):
    held = merge(CONFIG_MAP.new("held", space), {"metadata": {"finalizers": ["example.com/hold"]}})
    program = declaring(held, CONFIG_MAP.new("plain", space), timeout=1)
    direct.up(program)
    with pytest.raises(Failure, match="gave up waiting for the removal"):
        direct.destroy()
    cluster.api.patch(Ref.of(held), {"metadata": {"finalizers": None}})
    direct.up(program)
    assert list(contents(cluster, space)) == ["held", "plain"]


def test_a_patch_under_a_new_name_can_still_give_its_fields_back(direct, declaring, cluster, space):
    cluster.api.apply(CONFIG_MAP.new("theirs", space, data={"own": "0"}), manager="controller")
    patch = CONFIG_MAP.new("theirs", space, data={"ours": "1"})
    direct.up(declaring(patch, patch=True))
    direct.state = {urn.replace("::things", "::renamed"): saved for urn, saved in direct.state.items()}
    assert direct.up(declaring(patch, patch=True, name="renamed"))["renamed"] == "update"
    direct.destroy()
    assert contents(cluster, space) == {"theirs": {"own": "0"}}


def test_a_set_too_large_for_its_ledger_is_refused_before_anything_is_written(
    direct, declaring, cluster, space
):
    chance = random.Random(1)
    maps = [CONFIG_MAP.new(chance.randbytes(120).hex(), space) for _ in range(9000)]
    with pytest.raises(Failure, match="9,000 members take over 1 MiB"):
        direct.up(declaring(*maps))
    assert contents(cluster, space) == {}


def test_two_stacks_cannot_both_create_one_object(direct, declaring, sandbox, cluster, space, monkeypatch):
    def program(by):
        return declaring(CONFIG_MAP.new("contested", space, data={"by": by}))

    def write_after_the_other(rules, change, apply):
        """The other stack gets there after this one has looked, and before it writes."""
        monkeypatch.undo()
        DirectStack(sandbox).up(program("the winner"))
        rules.write(change, apply)

    monkeypatch.setattr(SetLifecycle, "write", write_after_the_other)
    with pytest.raises(Failure, match="contested belongs to another stack"):
        direct.up(program("the loser"))
    direct.destroy()
    assert contents(cluster, space) == {"contested": {"by": "the winner"}}


def test_adoption_names_each_live_field_that_it_changes_and_no_secret(
    direct, declaring, cluster, space, capsys
):
    cluster.api.apply(
        CONFIG_MAP.new("m", space, data={"same": "1", "mode": "theirs", "key": "their-key"}),
        manager="kubectl",
    )
    cluster.api.apply(SECRET.new("s", space, stringData={"password": "their-password"}), manager="kubectl")
    # As a stack whose state was lost leaves it, once its label has been deleted.
    cluster.api.apply(CONFIG_MAP.new("lost", space, data={"dropped": "x"}))
    objects = [
        CONFIG_MAP.new(
            "m", space, labels={"new": "l"}, data={"same": "1", "mode": "ours", "key": SecretStr("our-key")}
        ),
        SECRET.new("s", space, stringData={"password": "our-password"}),
        CONFIG_MAP.new("lost", space),
    ]
    direct.preview(declaring(*objects, adopt=True))
    assert sorted(capsys.readouterr().err.replace(f"{space}/", "").splitlines()) == [
        'disruptive: ConfigMap lost: taking it over changes data.dropped from "x" to unset',
        "disruptive: ConfigMap m: taking it over changes data.key",
        'disruptive: ConfigMap m: taking it over changes data.mode from "theirs" to "ours"',
        "disruptive: Secret s: taking it over changes data.password",
        "notice: ConfigMap lost, ConfigMap m, Secret s: exists already, and is adopted",
        'notice: ConfigMap m: taking it over changes metadata.labels.new from unset to "l"',
    ]
