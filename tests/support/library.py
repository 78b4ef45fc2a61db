"""The code of docs/library.md."""

import re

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
