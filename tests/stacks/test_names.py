"""Renaming an instance of a component."""

from dataclasses import replace

import pytest

from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.lifecycle import Change
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.names import Names, NamesLifecycle
from support.aliases import declared
from support.bare_metal import fleet, host
from support.settings import ROOT, mistakes, on


@pytest.mark.parametrize(
    ("before", "after", "refused"),
    [
        ({"a": None}, {"b": None}, ["bareMetal b"]),
        ({"a": None, "b": None}, {"a": None, "c": "never-there"}, ["bareMetal c"]),
        ({"a": None}, {"b": "a"}, []),
        ({"a": None}, {"b": "a", "c": None}, []),
        ({"a": None}, {"a": None, "b": None}, []),
        ({"a": None, "b": None}, {"a": None}, []),
    ],
)
def test_one_instance_may_not_come_as_another_goes(before, after, refused):
    old, new = Names(names={"bareMetal": before}), Names(names={"bareMetal": after})
    assert [each.subject for each in NamesLifecycle(new, None).judge(Change(old, new))] == refused


def test_a_former_name_that_is_in_use_is_a_mistake():
    instances = [fleet(name="a", mode="existing"), fleet(name="b", mode="existing", renamedFrom="a")]
    assert any("bareMetal[1].renamedFrom: a is in use" in line for line in mistakes({"bareMetal": instances}))


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.stem)
def test_every_resource_follows_its_instances_rename(file):
    environment = Environment.from_file(file)
    before, _ = declared(environment)
    entries = [
        each.model_copy(update={"name": f"new{number}", "renamed_from": each.name})
        for number, each in enumerate(environment.components)
        if each.key != "rancherVcluster"
    ]
    kept = [each for each in environment.components if each.key == "rancherVcluster"]
    today, renamed = declared(replace(environment, components=[*entries, *kept]))
    assert [urn for urn in before if urn not in today and renamed.get(urn) not in today] == []


def test_a_rename_is_refused_until_it_says_so_and_then_keeps_the_hosts(sandbox, cluster, new_project):
    project, machine = new_project(), host()

    def config(**names):
        return {**on(sandbox, mgmt=cluster), "bareMetal": fleet(machine, **names)}

    project.up(config(name="east"))
    [before] = cluster.api.list(HOST)
    assert "set `renamedFrom: east`" in project.up(config(name="west"), fails=True)
    assert {step["op"] for step in project.changes(config(name="west", renamedFrom="east"))} == {"update"}
    project.up()
    assert project.changes() == []
    assert [each["metadata"]["uid"] for each in cluster.api.list(HOST)] == [before["metadata"]["uid"]]
    project.destroy()
    assert cluster.api.list(HOST) == []
