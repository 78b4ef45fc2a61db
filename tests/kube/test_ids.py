"""The ids that state and ledgers hold."""

import inspect
import re
import subprocess

import pytest

from metalfleet.base.errors import Failure
from metalfleet.kube.apply.lifecycle import SetLifecycle, rollout
from metalfleet.kube.ids import PATHS, id_of, load
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.released_ids import RELEASED_IDS
from metalfleet.stacks.names import Names
from support.released import COMMIT
from support.settings import ROOT


class Mine(SetLifecycle):
    pass


def test_each_id_leads_to_its_code_and_back():
    assert [id_ for id_ in PATHS if id_of(load(id_)) != id_] == []


def test_each_path_that_the_release_saved_has_an_id():
    recorded = subprocess.run(
        ["git", "grep", "-h", "", COMMIT, "--", "tests/datacenter/saved"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    paths = set(re.findall(r"metalfleet\.[a-z_.]+:\w+", recorded.stdout))
    assert len(paths) > 80
    assert {id_of(load(path)) for path in paths | RELEASED_IDS.keys()} <= PATHS.keys()


def test_our_own_code_needs_an_id_and_a_users_goes_by_its_path():
    with pytest.raises(TypeError, match=r"needs an id in metalfleet\.kube\.ids"):
        id_of(rollout)
    assert load(id_of(Mine)) is Mine


def test_a_state_from_a_later_version_is_refused():
    with pytest.raises(Failure, match="from a later metalfleet; upgrade"):
        load("metal3.host/v99")


def test_settings_that_an_earlier_version_of_an_id_saved_are_upgraded():
    saved = {"bareMetal": {"first": "first"}}
    assert Names.load(saved, "stack.names/v1") == Names.load({"names": saved}, "stack.names/v2")


def test_every_probe_and_action_has_typed_settings():
    functions = {id_: code for id_ in PATHS if inspect.isfunction(code := load(id_))}
    assert len(functions) > 20
    for id_, function in functions.items():
        kinds = [each.annotation for each in inspect.signature(function).parameters.values()]
        assert [isinstance(each, type) and issubclass(each, Settings) for each in kinds].count(True) == 1, id_
