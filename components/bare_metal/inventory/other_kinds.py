"""Tells a file of a kind that is not read, so that it is not blamed for being bad YAML or CSV."""

import re
from pathlib import Path
from typing import Any

from metalfleet.components.bare_metal.inventory.record import InventoryError
from metalfleet.kube.objects import dig

_SAVE_AS = 'save it as .xlsx, or as "CSV UTF-8"'
_EXPORT = "write its hosts as a table with the columns name, bmc.address and bootMACAddress"
_ANSIBLE = "an Ansible inventory"
_BY_EXTENSION = {
    ".xls": ("a workbook in Excel's old format", _SAVE_AS),
    ".xlsb": ("a binary workbook", _SAVE_AS),
    ".ods": ("an OpenDocument spreadsheet", _SAVE_AS),
    ".numbers": ("a Numbers spreadsheet", _SAVE_AS),
    **dict.fromkeys((".tf", ".tfvars", ".tfstate"), ("a Terraform file", _EXPORT)),
    **dict.fromkeys((".j2", ".jinja", ".tpl"), ("a template", "fill it in first")),
    ".toml": ("TOML", _EXPORT),
}
_BY_START = {
    rb"\xd0\xcf\x11\xe0": ("a workbook with a password, or in Excel's old format", _SAVE_AS),
    rb"%PDF-": ("a PDF document", _EXPORT),
    rb"\x1f\x8b": ("a compressed file", "unpack it first"),
    rb"\$ANSIBLE_VAULT": (
        "encrypted by Ansible Vault",
        "decrypt it, and give the passwords as Pulumi secrets",
    ),
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE|html)": ("XML or HTML", _EXPORT),
    rb"version https://git-lfs": ("a Git LFS pointer", "fetch its content with `git lfs pull`"),
}
_SECTION = re.compile(rb"^\[[-\w.]+(:vars|:children)?\][ \t\r]*$", re.MULTILINE)


def refuse_other_file(name: str, content: bytes) -> None:
    suffix = Path(name).suffix.lower()
    kind = _BY_EXTENSION.get(suffix)
    kind = kind or next((each for start, each in _BY_START.items() if re.match(start, content)), None)
    if not kind and suffix not in (".csv", ".tsv", ".yaml", ".yml", ".json") and _SECTION.search(content):
        kind = (f"{_ANSIBLE} or another INI file", _EXPORT)
    if kind:
        raise _unread(name, *kind)


def refuse_other_document(name: str, document: Any) -> None:
    if not isinstance(document, dict) or "kind" in document:
        return
    groups = [each for key, each in document.items() if isinstance(each, dict) and not key.startswith("x-")]
    if dig(document, "_meta", "hostvars") or any(each.keys() & {"hosts", "children"} for each in groups):
        raise _unread(name, _ANSIBLE, _EXPORT)
    if "terraform_version" in document:
        raise _unread(name, "Terraform's state", _EXPORT)
    if dig(document, "results") and "count" in document:
        raise _unread(name, "an answer of NetBox's API", "export the devices as CSV")


def _unread(name: str, kind: str, way_out: str) -> InventoryError:
    return InventoryError(f"{name} is {kind}, which metalfleet does not read; {way_out}")
