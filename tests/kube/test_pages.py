"""A large set's members travel in pages."""

from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.kube import Cluster
from metalfleet.kube.apply import pages
from metalfleet.kube.apply.pages import members_in, paged
from metalfleet.kube.apply.set_state import SetState
from metalfleet.kube.client.api import Api
from metalfleet.kube.objects import CONFIG_MAP, NAMESPACE
from metalfleet.kube.resources.packing import pack

MANY = {f"host-{n}": pack([{"n": n}])[0] for n in range(1000)}


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.sets(st.text(max_size=8) | st.just("page 01"), max_size=5))
def test_pages_are_small_and_lose_nothing(odd):
    members = MANY | dict.fromkeys(odd, "[]")
    inputs = {"members": paged(members)}
    assert len(inputs["members"]) <= 64
    assert members_in(inputs) == members
    assert max(map(len, inputs["members"].values())) < 40
    assert SetState(inputs).digest == SetState({"members": members}).digest


def test_a_new_member_changes_one_page():
    before, after = paged(MANY), paged({"a-new-one": "[]"} | MANY)
    assert sum(after[name] != before[name] for name in after) == 1


def test_a_state_without_pages_gets_them_with_no_object_written(start_cluster, direct, unique, monkeypatch):
    cluster = start_cluster(simulate=False)
    cluster.api.apply(NAMESPACE.new(unique))

    def declaring(count):
        def program():
            target = Cluster("mgmt", kubeconfig=cluster.kubeconfig)
            target.objects("maps", [CONFIG_MAP.new(f"m{n}", unique) for n in range(count)], parent=target)

        return program

    direct.up(declaring(5))
    sent, apply = [], Api.apply
    monkeypatch.setattr(Api, "apply", lambda api, obj, **kw: (sent.append(obj), apply(api, obj, **kw))[1])
    monkeypatch.setattr(pages, "_PAGED_FROM", 5)
    assert direct.up(declaring(5)) == {"maps": "update"}
    assert sent == []
    direct.up(declaring(4))
    assert len(cluster.api.list(CONFIG_MAP, unique)) == 4
