"""The parts of `kube` that need no cluster."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.base.masking import MASK
from metalfleet.base.versions import Versioned
from metalfleet.kube.apply.packed import unpack
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.resources.packing import pack

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
texts = st.text(max_size=8)
secrets = texts.map(lambda text: SecretStr(f"hidden-{text}"))
trees = st.recursive(
    texts | secrets | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
)


@quick
@given(trees)
def test_packing_hides_every_secret_and_loses_nothing(tree):
    public, hidden = pack(tree)
    assert "hidden-" not in public
    assert unpack(public, hidden) == json.loads(json.dumps(tree, default=SecretStr.get_secret_value))
    assert unpack(public) == json.loads(json.dumps(tree, default=lambda _: MASK))


@quick
@given(st.tuples(*[st.integers(0, 12)] * 4))
def test_one_minor_allows_exactly_the_next_patches_and_the_next_minor(numbers):
    minor, patch, to_minor, to_patch = numbers
    version = Versioned("version", f"v1.{to_minor}.{to_patch}+rke2r1", "v9.9.9", one_minor=True)
    allowed = to_minor == minor + 1 or (to_minor == minor and to_patch >= patch)
    assert (list(version.refusals(f"1.{minor}.{patch}+rke2r1")) == []) == allowed


def test_the_current_context_is_never_followed_among_several():
    config = yaml.safe_load(kubeconfig.for_token("https://a.example.com", None, "token"))
    config["contexts"].append({"name": "production", "context": {"cluster": "default", "user": "default"}})
    with pytest.raises(Failure, match="set `context` to one of: default, production"):
        kubeconfig.select(yaml.safe_dump(config), None)
    assert kubeconfig.select(yaml.safe_dump(config), "production")[1] == {"token": "token"}


@pytest.mark.parametrize("text", ["token: hunter2\n  x: [\n", "- hunter2\n", "contexts: hunter2\n"])
def test_a_malformed_kubeconfig_is_not_quoted(text):
    with pytest.raises(Failure, match="malformed") as failure:
        kubeconfig.select(text, None)
    assert "hunter2" not in str(failure.value)
