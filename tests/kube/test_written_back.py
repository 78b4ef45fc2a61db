"""Objects that a Go controller has written back, against a real API server."""

import pytest

from metalfleet.base.errors import Failure
from metalfleet.kube import Cluster
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.client.api import Api, ApiError
from metalfleet.kube.objects import CRD, Kind
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.simulator import Simulator

WIDGET = Kind("example.com/v1", "Widget")
GO = GoType(adds={"spec.images": {}, "spec.pools.update": {}})


def block(**properties):
    return {"type": "object", "properties": properties}


TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
POOL = block(name=TEXT, etcd=FLAG, update=block(surge=TEXT)) | {"required": ["name"]}
SPEC = block(
    size=TEXT,
    images=block(main=TEXT, other=TEXT),
    exporter=block(enabled=FLAG),
    quota=block(limit=TEXT, used=TEXT),
    pools={
        "type": "array",
        "items": POOL,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
    },
)


class Widgets(SetLifecycle):
    removed_whole = {"Widget": ["spec.quota"]}
    stale_denials = ["has no such network"]


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(simulate=False)
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": block(spec=SPEC)}}
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]}
    cluster.api.apply(CRD.new("widgets.example.com", spec=spec))
    return cluster


@pytest.fixture
def up(cluster, direct, unique):
    """Applies a `spec`, and returns the object as it was before the controller wrote it back."""

    def up(**spec):
        def program():
            target = Cluster("mgmt", kubeconfig=cluster.kubeconfig)
            widget = WIDGET.new(unique, spec={"size": "s", **spec})
            target.objects("widgets", [widget], lifecycle=Widgets, parent=target)

        direct.up(program)
        applied = cluster.api.get(WIDGET.ref(unique))
        Simulator(cluster).write_back(applied, GO)
        direct.refresh()
        assert not [each.outputs["drift"] for each in direct.state.values() if "drift" in each.outputs]
        return applied

    return up


@pytest.mark.parametrize(
    "added",
    [{"images": {"main": "a"}}, {"exporter": {"enabled": False}}, {"pools": [{"name": "a", "etcd": False}]}],
    ids=str,
)
def test_a_block_that_was_added_later_can_be_removed_in_one_edit(cluster, up, unique, added):
    up()
    up(**added)
    generation = cluster.api.get(WIDGET.ref(unique))["metadata"]["generation"]
    after = up(size="m")
    assert {key: value for key, value in after["spec"].items() if key != "images" or value} == {"size": "m"}
    assert after["metadata"]["generation"] == generation + 1


def test_a_block_can_be_emptied(up):
    up(exporter={"enabled": True}, pools=[{"name": "a", "update": {"surge": "1"}}])
    assert up(exporter={}, pools=[{"name": "a", "update": {}}])["spec"]["exporter"] == {}
    assert up(pools=[])["spec"]["pools"] == []


def test_an_item_goes_with_the_empty_struct_that_it_was_given(up):
    up(pools=[{"name": "a"}, {"name": "b", "etcd": True}])
    assert [pool["name"] for pool in up(pools=[{"name": "a"}])["spec"]["pools"]] == ["a"]


def test_a_value_of_somebody_elses_stays_unless_the_block_goes_whole(cluster, up, unique):
    up(images={"main": "a"}, quota={"limit": "8"})
    theirs = {"images": {"other": "b"}, "quota": {"used": "4"}}
    cluster.api.patch(WIDGET.ref(unique), {"spec": theirs}, manager="controller")
    assert up()["spec"] == {"size": "s", "images": {"other": "b"}}


def test_a_zero_value_that_was_changed_by_hand_is_still_drift(cluster, direct, up, unique):
    up(exporter={"enabled": False})
    cluster.api.patch(WIDGET.ref(unique), {"spec": {"exporter": {"enabled": True}}}, manager="kubectl")
    direct.refresh()
    assert "spec.exporter.enabled" in str([each.outputs.get("drift") for each in direct.state.values()])


def test_only_a_denial_from_a_stale_cache_is_retried(up, monkeypatch):
    denials, apply = ["is too large", "has no such network", "has no such network"], Api.apply

    def denying(api, obj, **options):
        if obj["kind"] == "Widget" and denials:
            raise ApiError(400, denials.pop(0))
        return apply(api, obj, **options)

    monkeypatch.setattr(Api, "apply", denying)
    with pytest.raises(Failure, match="is too large"):
        up()
    assert up()["spec"]["size"] == "s"
