"""Edits to a stack file that may change no resource under review, for lack of a manifest or the passphrase."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import SecretStr

from metalfleet.components.common.fields import Ciphertext, leaves
from metalfleet.kube.client.kubeconfig import is_inline
from metalfleet.review.fields import differences
from metalfleet.review.model import Change
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.stack_file import PREFIX

RawConfig = Mapping[str, Mapping[str, Any]]
"""By component name, its settings as the stack file has them."""


def raw_config(environment: Environment, config: Mapping[str, Any]) -> RawConfig:
    """What the models take for a secret is one here too, even if the file has it in clear."""
    found = {}
    for entry in environment.components:
        value = config[PREFIX + entry.key]
        position = [each.name for each in environment.of_key(entry.key)].index(entry.name)
        secrets = {
            each.get_secret_value() for _, each in leaves(entry.to_dict()) if isinstance(each, SecretStr)
        }
        found[entry.name] = _concealed(value[position] if isinstance(value, list) else value, secrets)
    return found


def _concealed(value: Any, secrets: Collection[str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _concealed(item, secrets, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_concealed(item, secrets) for item in value]
    # A default that every host overrides is in no model, so the key counts as well.
    hidden = isinstance(value, str) and (
        value in secrets or is_inline(value) or key in ("username", "password")
    )
    return SecretStr(value) if hidden else value


def unseen_edits(old: RawConfig, new: RawConfig, *, manifests_missing: bool) -> Iterator[Change]:
    for component in old.keys() & new.keys():
        both = old[component], new[component]
        fields = differences(*_without_lists(*both)) if manifests_missing else []
        if fields:
            yield Change(component, "Stack file", component, "change", tuple(fields))
        before, after = map(_encrypted_members, both)
        for name in before.keys() & after.keys():
            if fields := differences(before[name], after[name]):
                yield Change(component, "Stack file", name, "change", tuple(fields))


def _without_lists(*both: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Hosts and spokes have changes of their own. A key that is a list on one side is left out of both."""
    lists = {key for settings in both for key, value in settings.items() if isinstance(value, list)}
    return [{key: value for key, value in settings.items() if key not in lists} for settings in both]


def _encrypted_members(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those whose kubeconfig cannot be read, so that nothing can be worked out from it."""
    return {
        f"{key}[{member.get('name')}]": member
        for key, members in settings.items()
        for member in (members if isinstance(members, list) else ())
        if isinstance(member, dict) and isinstance(member.get("kubeconfig"), Ciphertext)
    }
