"""The inputs that format version 1 of the state holds for a Guard, or for a Wait that wrote, in today's shape."""

import json

from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.ids import load


def is_hook(inputs: Inputs) -> bool:
    """Whether these are the inputs of a Wait whose work is a Hook's now."""
    return "probe" in inputs and isinstance(load(inputs["probe"]), type)


def upgraded(inputs: Inputs) -> Inputs:
    """The id keeps its version, so the lifecycle's `Settings.upgrade` does the rest."""
    if "record" in inputs:
        record = json.loads(inputs["record"])
        parts = {"immutable": record["frozen"], "versions": [*record["versions"].values()]}
        settings = record["settings"] | {key: part for key, part in parts.items() if part}
        return inputs | {"rules": inputs["rule"], "settings": json.dumps(settings)}
    if is_hook(inputs):
        settings = json.loads(inputs["params"]) | {"onDelete": bool(inputs.get("onDelete"))}
        return inputs | {"rules": inputs["probe"], "settings": json.dumps(settings)}
    return inputs
