"""The code of docs/library.md, and settings that are given as Outputs."""

import re

import pulumi
from pydantic import SecretStr, ValidationError

from metalfleet.base.model import Model, problems_in
from metalfleet.components.ocm_fleet.spokes.discovery import Found
from support.settings import ROOT

PAGE = (ROOT / "docs/library.md").read_text()
HOSTS = (
    "name,bootMACAddress,bmc.address\nn1,52:54:00:aa:20:01,redfish://bmc1.example.com/redfish/v1/Systems/1\n"
)


def files():
    """By name. A block that names no file continues the one before."""
    found = {}
    for block in re.findall(r"^```python\n(.*?)^```", PAGE, re.S | re.M):
        if named := re.match(r"# (\w+\.py)\n", block):
            name = named[1]
        found[name] = f"{found.get(name, '')}\n\n{block}"
    return found


def write(folder, *, without=()):
    for name, text in (files() | {"hosts.csv": HOSTS}).items():
        if name not in without:
            (folder / name).write_text(text)


def mistakes_in(model, data):
    try:
        model.from_data(data)
    except ValidationError as error:
        return problems_in(error)
    return []


def with_outputs(value, make, taken):
    if isinstance(value, SecretStr):
        taken.append(value)
        return pulumi.Output.secret(make(value.get_secret_value()))
    if type(value) is dict:
        return {key: with_outputs(item, make, taken) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_outputs(item, make, taken) for item in value)
    if not isinstance(value, Model) or isinstance(value, Found):
        return value
    data = with_outputs(value.to_data(), make, taken)
    for key, plain in data.items():
        if isinstance(plain, str) and key not in ("kubeconfig", "provider"):
            if mistakes := mistakes_in(type(value), data | {key: (output := make(plain))}):
                assert any("cannot be an Output" in each.message for each in mistakes), mistakes
            else:
                data[key] = output
    return type(value).from_data(data)
