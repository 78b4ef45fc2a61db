"""A project's quota and container defaults, which Rancher stamps on each namespace once."""

import json

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.content.project_args import ProjectArgs
from metalfleet.kube.client.api import ApiError
from metalfleet.kube.objects import NAMESPACE, Kind, Ref, annotation
from support.direct import DirectStack
from support.rancher import eventually, fails_until_woken, gives_up, program

_ADMISSION = "admissionregistration.k8s.io/v1"
_WEBHOOK = {
    "has(object.spec.resourceQuota) == has(object.spec.namespaceDefaultResourceQuota)": (
        "required when resourceQuota is set"
    ),
    "quantity(object.spec.?resourceQuota.?usedLimit.?pods.orValue('0'))"
    ".compareTo(quantity(object.spec.?resourceQuota.?limit.?pods.orValue('1k'))) <= 0": (
        "resourceQuota is below the used limit on fields: pods"
    ),
}
SHOP = kinds.PROJECT.ref(ProjectArgs(name="Shop").object_name, "local")


@pytest.fixture(scope="module")
def stack(home, sandbox):
    """With the two rules that Rancher's webhook has for a quota, here for `pods`."""
    rule = {"apiGroups": ["management.cattle.io"], "apiVersions": ["v3"], "resources": ["projects"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"operations": ["CREATE", "UPDATE"]}]},
        "validations": [{"expression": each, "message": said} for each, said in _WEBHOOK.items()],
    }
    home.api.apply(Kind(_ADMISSION, "ValidatingAdmissionPolicy").new("quota", spec=policy))
    binding = {"policyName": "quota", "validationActions": ["Deny"]}
    home.api.apply(Kind(_ADMISSION, "ValidatingAdmissionPolicyBinding").new("quota", spec=binding))

    def denies():
        spec = {"clusterName": "local", "displayName": "a", "resourceQuota": {}}
        try:
            home.api.apply(kinds.PROJECT.new("a", "local", spec=spec), dry_run=True)
        except ApiError as error:
            return "required when" in str(error)
        return False

    eventually(denies)
    return DirectStack(sandbox)


@pytest.fixture
def shop(home):
    def build(each=None, total=None, **fields):
        project = {"name": "Shop", "namespaces": ["one", "two"], **fields}
        if each:
            project |= {"namespaceQuota": each, "quota": total or {key: 2 * each[key] for key in each}}
        return program(home, content={"projects": [project]})

    return build


def hard(home, namespace="one"):
    return [each["spec"]["hard"] for each in home.api.list(Kind("v1", "ResourceQuota"), namespace)]


def defaults(home, namespace="one"):
    return [
        each["spec"]["limits"][0]["default"] for each in home.api.list(Kind("v1", "LimitRange"), namespace)
    ]


def test_a_quota_goes_up_and_down_in_one_run_and_reaches_each_namespace(home, stack, shop, capsys):
    stack.up(shop({"pods": 8, "secrets": 4}))
    eventually(lambda: home.api.get(SHOP)["spec"]["resourceQuota"].get("usedLimit", {}).get("pods") == "16")
    assert "disruptive" not in capsys.readouterr().err
    stack.up(shop({"pods": 4, "secrets": 8}))
    assert "namespace local/two: has a tighter quota" in capsys.readouterr().err
    assert hard(home) == hard(home, "two") == [{"pods": "4", "secrets": "8"}]
    stack.up(shop({"pods": 8}))
    assert hard(home) == [{"pods": "8"}]
    stack.refresh()
    assert stack.preview(shop({"pods": 8})) == {}


def test_a_quota_can_be_removed(home, stack, shop):
    stack.up(shop({"pods": 8}))
    eventually(lambda: home.api.get(SHOP)["spec"]["resourceQuota"].get("usedLimit"))
    stack.up(shop())
    assert "resourceQuota" not in home.api.get(SHOP)["spec"]
    assert hard(home) == []


def test_container_defaults_reach_each_namespace_and_leave_it_again(home, stack, shop):
    stack.up(shop(containerDefaults={"limitsCpu": 1, "limitsMemory": "1Gi"}))
    eventually(lambda: defaults(home))
    stack.up(shop(containerDefaults={"limitsCpu": "500m"}))
    assert defaults(home) == [{"cpu": "500m"}]
    stack.refresh()
    assert stack.preview(shop(containerDefaults={"limitsCpu": "500m"})) == {}
    stack.up(shop())
    assert defaults(home) == []


@pytest.mark.parametrize(
    "edit",
    [{"each": {"pods": 9}}, {"each": {"pods": 7}}, {}, {"containerDefaults": {"limitsCpu": 1}}],
    ids=str,
)
def test_an_edit_is_not_done_before_rancher_has_acted(home, stack, shop, edit):
    stack.up(shop(None if "containerDefaults" in edit else {"pods": 8}))
    fails_until_woken(home.asleep("Namespace"), lambda: stack.up(shop(**edit)), "Rancher has not")


def test_reverting_a_run_that_had_only_lowered_the_namespaces_raises_them_again(home, stack, shop):
    stack.up(shop({"pods": 8}))
    with home.asleep("Namespace"):
        gives_up(lambda: stack.up(shop({"pods": 4})), "Rancher has not")
    eventually(lambda: hard(home) == [{"pods": "4"}])
    stack.up(shop({"pods": 8}))
    eventually(lambda: hard(home) == [{"pods": "8"}])


def test_a_namespace_that_is_not_listed_keeps_its_share_and_counts(home, stack, shop):
    stack.up(shop({"pods": 8}, {"pods": 24}))
    theirs = home.api.apply(NAMESPACE.new("theirs", annotations={kinds.PROJECT_ID: f"local:{SHOP.name}"}))
    eventually(lambda: hard(home, "theirs"))
    with pytest.raises(Failure, match=r"`quota.pods` is 12, but .* theirs"):
        stack.preview(shop({"pods": 4}, {"pods": 12}))
    stack.up(shop({"pods": 4}, {"pods": 16}))
    stamp = annotation(home.api.get(Ref.of(theirs)), "field.cattle.io/resourceQuota")
    assert json.loads(stamp) == {"limit": {"pods": "8"}}
