"""What is done for a site that is down, where that needs no engine."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from metalfleet.base.consequence import Level
from metalfleet.kube.client.api import UnreachableError
from metalfleet.kube.client.connection import client
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.run import DECLARED_AS, Run
from metalfleet.kube.resources.state import HOOK, IDENTITY, WAIT, ResourceRecord
from metalfleet.kube.resources.wait import WaitProvider
from metalfleet.review.changes import changes_in
from metalfleet.review.steps import EngineStep
from metalfleet.stacks.rendering import declared_by
from support.rancher_vcluster import settings
from support.settings import environment

EDGE = {"cluster": "edge", "kubeconfig": "/no/such/edge.yaml", "uid": "old", sites.SITE: True}
CONSENT = {sites.FORCE_REMOVE: ["edge"]}


def record(type_, inputs=EDGE, **more):
    return ResourceRecord(type_, type_, "edge", "", inputs, (), False, False, (), **more)


def silent(_):
    raise UnreachableError("cannot reach it")


def another_cluster(_):
    api = SimpleNamespace(request=lambda *_, **__: {}, get=lambda _: {"metadata": {"uid": "new"}})
    api.impatient = lambda: api
    return api


def levels(gone, connect, *declared):
    return [each.level for each in sites.unreachable_removals(gone, declared, connect).values()]


def test_what_pulumi_only_forgets_needs_no_answer():
    """So it is when the virtual cluster that Rancher runs in is stopped."""
    login = record(WAIT, {"cluster": "host", "kubeconfig": "host.yaml"})
    assert levels([login, record(HOOK)], silent) == [Level.REFUSED]
    assert levels([login, record(HOOK, deleted_with=login.urn)], silent) == []


@pytest.mark.parametrize("connect", [client, another_cluster])
def test_a_site_whose_kubeconfig_has_gone_or_leads_elsewhere_can_be_dropped(connect):
    gone = [record(IDENTITY), record(HOOK)]
    assert levels(gone, connect) == [Level.REFUSED]
    assert levels(gone, connect, CONSENT) == [Level.IRREVERSIBLE]


@pytest.mark.parametrize("enabled", [True, False])
def test_the_consent_outlasts_its_guard_in_a_destroy(enabled):
    """Pulumi forgets all that is in a virtual cluster before it asks any provider."""
    content = {"imports": ["edge", "other"], "forceRemove": ["edge"]}
    declared = with_imports(content, enabled=enabled)
    left = [replace(each, inputs=each.inputs | {"uid": "old"}) for each in declared if each.type == IDENTITY]
    found = sites.unreachable_removals(left, [], silent)
    assert {name: each.level for name, each in found.items()} == {
        "edge": Level.IRREVERSIBLE,
        "other": Level.REFUSED,
    }


def test_a_review_lists_no_write_to_a_site_that_has_never_answered():
    (hook,) = (each for each in with_imports({"imports": ["edge"]}) if each.name.endswith("edge-connected"))
    held = replace(hook, inputs=sites.held_back({}, hook.inputs, {"edge": sites.NO_ANSWER}))
    assert changes_in([EngineStep(None, hook)])
    assert not changes_in([EngineStep(None, held)])


def with_imports(content, **keys):
    clusters = {name: {"kubeconfig": f"{name}.yaml"} for name in ("mgmt", *content["imports"])}
    vcluster = settings({"cluster": "mgmt", "content": content}, **keys)
    return declared_by(environment({"clusters": clusters, "rancherVcluster": vcluster}))


def checked(provider, olds, **edit):
    down = {DECLARED_AS: "dev wait", sites.DOWN: ["edge", sites.NO_ANSWER]}
    return provider.check(olds, olds | down | edit).inputs


def test_a_recheck_is_not_asked_of_it_and_is_no_change():
    probe = "metalfleet.kube.resources.object_set:set_is_ready"
    olds = EDGE | {"what": "it", "probe": probe, "recheck": probe}
    assert sites.DEFERRED not in checked(WaitProvider(), olds)


def test_a_run_says_once_that_its_changes_wait(capfd):
    provider = WaitProvider()
    provider.run = Run()
    for timeout in (1, 2):
        assert checked(provider, EDGE, timeout=timeout)[sites.DEFERRED] == {"edge": sites.NO_ANSWER}
    assert "".join(capfd.readouterr()).count("its changes wait") == 1
