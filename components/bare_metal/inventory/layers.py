"""Partial hosts: the defaults, groups, a host's own entry and its overrides, and how they combine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, get_args

from pydantic import BaseModel, GetJsonSchemaHandler, SecretStr

from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.network_data import FORMS, form_of
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import Inventory, Record
from metalfleet.kube.objects import dig

Layer = dict[str, Any]
IDENTITY = (
    "name",
    "bootMACAddress",
    "bmc.address",
    "networkData.address",
    "networkData.ipAddresses",
    "networkData.macAddresses",
    "replacesMAC",
    "renamedFrom",
)
"""Fields that no two hosts can share."""
_FOR_NEW_HOSTS = ("image", "reimage", "userData", "raid", "cleaning", "online", "inspection", "onRemove")
_SECRETS = ("username", "password", "userData", "nmstate")


@cache
def shape(model: type[BaseModel]) -> dict[str, tuple[str, type[BaseModel] | None]]:
    """For both spellings of each field: its key in YAML, and the model that it holds, if it holds one."""
    found = {}
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        inner = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
        found[name] = found[field.alias or name] = (field.alias or name, inner)
    return found


def as_layer(data: Any, model: type[BaseModel] = Host) -> Any:
    """A copy under YAML's keys, so that layers line up however each was spelt, and with secrets masked."""
    if isinstance(data, BaseModel):
        data = {name: getattr(data, name) for name in data.model_fields_set}
    if not isinstance(data, Mapping):
        return data
    layer: dict[str, Any] = {}
    for written, value in data.items():
        key, inner = shape(model).get(written, (str(written), None))
        if key in layer:
            raise ValueError(f"has {key} twice, in two spellings; keep one")
        if inner:
            value = as_layer(value, inner)
        layer[key] = SecretStr(value) if key in _SECRETS and isinstance(value, str) else value
    return layer


def listed(
    entries: Iterable[tuple[str, Any]], options: InventoryOptions, file: str | None = None
) -> Inventory:
    """The records of hosts in our own form, each given with its place in the settings or a YAML file."""
    inventory = Inventory(file, "yaml")
    for place, entry in entries:
        record = as_record(place, entry)
        if options.bmc_scheme and isinstance(address := dig(record.data, "bmc", "address"), str):
            record.set_address(address, options.bmc_scheme)
        inventory.add(record)
    return inventory


def as_record(place: str, entry: Any) -> Record:
    try:
        if isinstance(data := as_layer(entry), dict):
            return Record(place, data)
        return Record(place, {}, needs={"": "must be a map of keys to values"})
    except ValueError as error:
        return Record(place, {}, needs={"": str(error)})


def merged(defaults: Layer, own: Layer, override: Layer) -> Layer:
    """A whole host. Maps merge, lists replace, and null takes away what lies under it."""
    if override.get("state", own.get("state", defaults.get("state"))) == "running":
        attach = override.get("attach", own.get("attach", defaults.get("attach")))
        is_attached = str(attach).lower() in ("true", "t", "yes", "y", "on", "1")  # A file's cell is text.
        withheld = _FOR_NEW_HOSTS if is_attached else (*_FOR_NEW_HOSTS, "firmware", "reboot")
        defaults = {key: value for key, value in defaults.items() if key not in withheld}
        if (_network(own) | _network(override)).keys() <= {"macAddresses"}:  # It has its addresses already.
            defaults.pop("networkData", None)
        if dig(defaults, "spec", "inspectionMode"):
            defaults = _over(defaults, {"spec": {"inspectionMode": None}})
    if "interfaces" in _network(own) and form_of(_network(override)) not in (None, "interfaces"):
        own = {key: value for key, value in own.items() if key != "networkData"}
    return stacked(defaults, own, override)


def without(layer: Layer, paths: Iterable[str]) -> Layer:
    """A map that is left empty goes too."""
    for path in paths:
        head, _, rest = path.partition(".")
        inner = without(layer[head], [rest]) if rest and isinstance(layer.get(head), dict) else None
        layer = {key: value for key, value in layer.items() if key != head} | ({head: inner} if inner else {})
    return layer


def stacked(*layers: Layer) -> Layer:
    host: Layer = {}
    for layer in layers:
        if layer:
            if _network(host) and _network(layer):
                host["networkData"] = _still_counting(_network(host), _network(layer))
            host = _over(host, layer)
    return host


def _network(layer: Layer) -> Layer:
    return data if isinstance(data := layer.get("networkData"), dict) else {}


def _still_counting(under: Layer, layer: Layer) -> Layer:
    """One form of network data replaces another. A lone `address` does not undo a bond: that is an error."""
    before, form = form_of(under), form_of(layer)
    if form is None and before in ("links", "nmstate") and layer.keys() & {"gateway", "nameservers"}:
        form = "address"
    if form is None or (form == "address" and layer.get("interfaces", under.get("interfaces"))):
        return under
    others = {key for keys in FORMS.values() for key in keys} - {*FORMS[form]}
    if isinstance(listed := layer.get("interfaces"), list) and any(dig(each, "gateway") for each in listed):
        others.add("gateway")
    return {key: value for key, value in under.items() if key not in others}


def settles(layer: Layer, path: str) -> bool:
    """Whether a layer takes the place of what a file could not give."""
    return holds(layer, path) and not (
        path == "networkData" and _network(layer) and not form_of(_network(layer))
    )


def holds(layer: Layer, path: str) -> bool:
    """Whether a layer has the key that a problem's path leads to. A label's key can hold dots."""
    head, _, rest = path.partition("[")[0].partition(".")
    if not rest or head not in layer:
        return head in layer
    inner = layer[head]
    return isinstance(inner, dict) and (rest in inner or holds(inner, rest))


def _over(under: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    result = dict(under)
    for key, value in layer.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            below = result.get(key)
            result[key] = _over(below if isinstance(below, dict) else {}, value)
        else:
            result[key] = value
    return result


@dataclass(frozen=True)
class Written:
    """Makes the JSON Schema describe the partial hosts that users write, and not the merged ones."""

    part: Literal["hosts", "host", "defaults"]

    def __get_pydantic_json_schema__(self, _core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        whole = Host.model_json_schema(schema_generator=type(handler.generate_json_schema))  # type: ignore[attr-defined]
        whole["$comment"] = Host.__name__
        host: dict[str, Any] = _partial(whole, whole.pop("$defs"))
        if self.part == "hosts":
            item = {"anyOf": [host | {"required": ["name"]}, {"type": "string"}]}
            return {"anyOf": [{"type": "string"}, {"type": "array", "items": item}]}
        for key in IDENTITY if self.part == "defaults" else ("name",):
            host["properties"].pop(key, None)
        return host


def _partial(schema: Any, definitions: dict[str, Any], in_list: bool = False) -> Any:
    """The schema with a model's name in `$comment` for each reference. Any key that merges may be absent or null."""
    if isinstance(schema, list):
        return [_partial(item, definitions, in_list) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _partial(definitions[name] | {"$comment": name}, definitions, in_list)
    result = {key: _partial(value, definitions, in_list or key == "items") for key, value in schema.items()}
    if "properties" in result and not in_list:
        result.pop("required", None)
        for key, value in result["properties"].items():
            about = {word: value.pop(word) for word in ("title", "description", "default") if word in value}
            choices = value.get("anyOf", [value])
            null = [] if {"type": "null"} in choices else [{"type": "null"}]
            result["properties"][key] = {**about, "anyOf": choices + null}
    return result
