"""The client of whatever promises to change nothing: a Wait, and a lifecycle that judges."""

from typing import Any

from metalfleet.kube.client.api import Api
from metalfleet.kube.objects import dig


class ReadOnlyApi(Api):
    """It allows dry runs."""

    def __init__(self, api: Api) -> None:
        vars(self).update(vars(api))

    def request(self, method: str, path: str, **options: Any) -> Any:
        if method != "GET" and not (dig(options, "params", "dryRun") or dig(options, "body", "dryRun")):
            raise TypeError(f"{method} {path} would write, which takes an ObjectSet or a Hook")
        return super().request(method, path, **options)
