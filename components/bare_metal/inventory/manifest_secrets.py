"""The Secrets among an inventory's manifests, whichever file holds them."""

import base64
from collections.abc import Iterator
from typing import Any

from pydantic import SecretStr

from metalfleet.base.model import join_path
from metalfleet.components.bare_metal.inventory.leftovers import Fields
from metalfleet.components.bare_metal.inventory.record import Inventory, Record
from metalfleet.kube.objects import dig

_UNIMPORTANT = ("apiVersion", "kind", "metadata", "type", "immutable")


def objects_in(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        items = document if isinstance(document, list) else dig(document, "items")
        if isinstance(items, list):
            yield from objects_in(items)
        else:
            yield document if isinstance(document, dict) else {}


class Secrets:
    def __init__(self) -> None:
        self._values: dict[tuple[str, str], Fields] = {}

    def add(self, file: str, documents: list[Any], inventory: Inventory) -> None:
        for each in objects_in(documents):
            if each.get("kind") == "Secret":
                namespace, name = dig(each, "metadata", "namespace") or "", dig(each, "metadata", "name")
                first = self._values.setdefault((str(namespace), str(name)), Fields(each))
                if any(first.peek(part) != each.get(part) for part in ("stringData", "data")):
                    self._values[str(namespace), str(name)] = Fields(each)  # As kubectl would leave it.
                    inventory.doubts.append(
                        f"{file}: the Secret {name} is there twice, and differs; keep one"
                    )

    def find(self, namespace: Any, name: str, *keys: str) -> tuple[str, str]:
        """The first of these keys that it has, and its text.

        Raises LookupError without the Secret, and ValueError without the text.
        """
        found = self._values.get((str(namespace or ""), name)) or self._values["", name]
        for key in keys:
            if (text := found.text("stringData", key)) is not None:
                found.take("data", key)  # The API server prefers stringData.
                return key, text
            if (encoded := found.text("data", key)) is not None:
                try:
                    return key, base64.b64decode("".join(encoded.split()), validate=True).decode()
                except ValueError:
                    raise ValueError(f"the Secret {name} does not hold it as base64 text") from None
        raise ValueError(f"the Secret {name} has no key {' or '.join(keys)}")

    def log_in(self, record: Record, namespace: Any, name: str | None, inventory: Inventory) -> None:
        for key in ("username", "password") if name else ():
            try:
                # `echo admin | base64` leaves a line break, which the operator trims.
                if text := self.find(namespace, str(name), key)[1].strip():
                    record.data.setdefault("bmc", {})[key] = SecretStr(text)
            except LookupError:
                inventory.note("A BMC login is left out where its Secret is not in the file")
            except ValueError as error:
                record.needs[f"bmc.{key}"] = str(error)

    def account(self, inventory: Inventory) -> None:
        for (_, name), values in self._values.items():
            if keys := [join_path(where) for _, filled in values.left(_UNIMPORTANT) for where in filled]:
                inventory.note("Secrets left out, in whole or in part", f"{name} ({', '.join(keys)})")
