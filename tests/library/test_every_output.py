"""Gives every setting that takes an Output one, on the stacks that between them use every key."""

import base64
import json
import zlib
from dataclasses import replace
from pathlib import Path

import pulumi
import pytest
from pydantic import SecretStr

from metalfleet.base.computed import keys_in
from metalfleet.base.consequence import Level
from metalfleet.components.common.fields import leaves
from metalfleet.kube.apply.packed import secrets_in, unpack
from metalfleet.kube.resources.state import provider_of
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.mock_run import run_with_mocks
from support.key_examples import EXAMPLES
from support.keys import _folder
from support.library import with_outputs
from support.settings import environment

_QUICK = (
    "Metal3",
    "Rancher with backups",
    "the addon",
    "the installer",
    "spokes",
    "an external Ironic",
    "apps",
)
each_example = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in _QUICK else pytest.mark.long) for name in EXAMPLES]
)


def declared(name, make=None):
    settings, taken = environment(_config(name), base=Path(_folder().name)), []

    def program():
        components = with_outputs(settings.components, make, taken) if make else settings.components
        StackBuilder(replace(settings, components=components), fetch=False).build()

    return {each.urn: each for each in run_with_mocks(program)}, taken


def _config(name):
    return {"clusters": {}} | {
        key.removeprefix("metalfleet:"): value for key, value in EXAMPLES[name].config.items()
    }


def revealed(value):
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [*map(revealed, value)]
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def content(resource):
    """What it would write or do."""
    inputs = revealed(resource.inputs)
    hidden = secrets_in(inputs.pop("secrets", None)) or {}
    inputs["members"] = {
        key: unpack(text, hidden.get(key)) for key, text in inputs.get("members", {}).items()
    }
    for key in inputs.keys() & {"settings", "params", "stdin"}:
        inputs[key] = unpack(inputs[key], hidden.get(key))
    if isinstance(inputs.get("sets"), str):
        inputs["sets"] = json.loads(zlib.decompress(base64.b64decode(inputs["sets"])))
    inputs.pop("notKnownYet", None)
    return {
        path: "unknown" if isinstance(each, pulumi.output.Unknown) else each for path, each in leaves(inputs)
    }


@each_example
def test_outputs_declare_what_their_values_would(name):
    plain, _ = declared(name)
    computed, taken = declared(name, pulumi.Output.from_input)
    assert computed.keys() == plain.keys()
    for urn, resource in computed.items():
        assert content(resource) == content(plain[urn]), urn
    long_secrets = {
        each.get_secret_value() for each in taken if isinstance(each, SecretStr) and len(each) > 15
    }
    for urn, resource in computed.items():
        public, before = repr(resource.inputs), repr(plain[urn].inputs)
        assert not keys_in(public)
        assert not [each for each in long_secrets if each in public and each not in before]


@each_example
def test_a_preview_with_unknown_values_declares_and_judges_everything(name):
    plain, _ = declared(name)
    unknown, _ = declared(name, lambda _: pulumi.Output.from_input(pulumi.UNKNOWN))
    assert unknown.keys() == plain.keys()
    for urn, resource in unknown.items():
        if provider := provider_of(resource):
            olds, news = revealed(plain[urn].inputs), revealed(resource.inputs)
            refused = [
                [each.subject for each in provider.consequences({}, inputs) if each.level is Level.REFUSED]
                for inputs in (olds, news)
            ]
            assert refused[0] == refused[1], urn
            list(provider.consequences(olds, news))
