"""A large set's members travel in pages."""

import json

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
texts = st.text('",:\n{}[]\\é\u2028a', max_size=6)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.dictionaries(texts, st.lists(st.dictionaries(texts, texts, max_size=2), max_size=2), max_size=5))
def test_pages_are_json_and_lose_nothing(odd):
    members = MANY | {key: pack(objects)[0] for key, objects in odd.items()}
    inputs = {"members": paged(members)}
    assert len(inputs["members"]) <= 64
    assert members_in(inputs) == members
    assert sum(len(json.loads(page)) for page in inputs["members"].values()) == len(members)
    assert SetState(inputs).digest == SetState({"members": members}).digest


def test_a_new_member_changes_one_page():
    before, after = paged(MANY), paged({"a-new-one": "[]"} | MANY)
    assert len(after.items() - before.items()) == 1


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
