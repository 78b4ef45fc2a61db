"""Label selectors."""

from collections.abc import Mapping

from metalfleet.kube.objects import Object, dig

_OPERATORS = {"=": "in", "==": "in", "!=": "notin", "!": "doesnotexist"}
"""Metal3 takes these too, and any letter case."""


def selects(selector: Object, labels: Mapping[str, str]) -> bool:
    def holds(term: Object) -> bool:
        key, operator = term["key"], _OPERATORS.get(term["operator"], term["operator"].lower())
        found = labels.get(key) in term["values"] if operator in ("in", "notin") else key in labels
        return found == (operator not in ("notin", "doesnotexist"))

    exact = dig(selector, "matchLabels", default={}).items() <= labels.items()
    return exact and all(map(holds, dig(selector, "matchExpressions", default=[])))
