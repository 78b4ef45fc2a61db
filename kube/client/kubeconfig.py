"""Reading and writing kubeconfigs."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from metalfleet.base.errors import Failure
from metalfleet.base.masking import maskable
from metalfleet.base.yaml_limits import check_yaml_limits
from metalfleet.kube.objects import Object, encode, without_none

_LOGIN = re.compile(r"(\w+://)?(.*)@", re.DOTALL)


def is_inline(kubeconfig: str) -> bool:
    """Whether this is a kubeconfig's text rather than its path."""
    return "\n" in kubeconfig or kubeconfig.startswith("{")


def read(kubeconfig: str) -> tuple[str, Path | None]:
    """The text, and the file that it came from."""
    if is_inline(kubeconfig):
        return kubeconfig, None
    try:
        file = Path(kubeconfig).expanduser()
        return file.read_text(encoding="utf-8-sig"), file.absolute()
    except (OSError, ValueError, RuntimeError) as error:
        # A one-line value that was meant as a kubeconfig's text must not be echoed.
        shown = kubeconfig if len(kubeconfig) < 200 else "of that name"
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else getattr(error, "strerror", error)
        raise Failure(
            f"cannot read the kubeconfig {shown} ({reason}); "
            "give a path from the project's folder, or the file's text as a secret"
        ) from None


@lru_cache(maxsize=8192)
def parsed(text: str) -> Any:
    """Shared between callers, so that each file of a fleet is parsed once."""
    check_yaml_limits(text, depth=40, values=1_000_000)
    try:
        return yaml.load(text, yaml.CSafeLoader)
    except (ValueError, LookupError, AttributeError):
        raise yaml.YAMLError("a number or a date is malformed") from None


@lru_cache(maxsize=8)
def _entries(text: str) -> list[dict[str, Object]]:
    """The contexts, clusters and users by name, so that choosing each of a thousand contexts is quick."""
    return [
        {entry["name"]: entry[part] or {} for entry in parsed(text).get(f"{part}s") or []}
        for part in ("context", "cluster", "user")
    ]


def select(text: str, context: str | None) -> tuple[Object, Object]:
    """The cluster and user entries of one context.

    `current-context` counts only if it is alone: `kubectl config use-context` must not redirect a stack.
    """
    try:
        contexts, clusters, users = _entries(text)
        if context is None and list(contexts) == [parsed(text).get("current-context")]:
            [context] = contexts
        if context not in contexts:
            problem = f"has no context {context!r}" if context else "leaves the choice of context open"
            raise Failure(f"the kubeconfig {problem}; set `context` to one of: {', '.join(contexts)}")
        if (named := contexts[context]["cluster"]) not in clusters:
            raise Failure(
                f"the kubeconfig is malformed: context {context!r} needs a cluster {named!r}; add it"
            )
        cluster = clusters[named]
        user = users.get(contexts[context].get("user", ""), {})
        return {**cluster, "server": cluster["server"].strip()}, {**user}
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, UnicodeError):
        # The parser's own message would quote the text, credentials included.
        raise Failure("the kubeconfig is malformed; check it with `kubectl config view`") from None


def without_login(address: str) -> str:
    """A URL that is fit to show, however malformed."""
    return _LOGIN.sub(r"\1", address).partition("?")[0]


def credentials(cluster: Object, user: Object) -> list[str]:
    """What no message may hold. A very short one would garble the message and hide nothing."""
    addresses = [str(cluster.get(key)) for key in ("server", "proxy-url")]
    logins = [found[2].split(":", 1)[-1] for found in map(_LOGIN.match, addresses) if found]
    given = [str(user.get(key) or "").strip() for key in ("token", "password")]
    return maskable([*given, *logins, *map(unquote, logins)])


def single(cluster: Object, user: Object, *, name: str = "default", namespace: str | None = None) -> Object:
    """A kubeconfig with one context."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [
            {"name": name, "context": without_none({"cluster": name, "user": name, "namespace": namespace})}
        ],
        "current-context": name,
    }


def for_token(server: str, ca: str | None, token: str, *, namespace: str | None = None) -> str:
    """A kubeconfig for a bearer token. `ca` is PEM text; without it the system's roots are trusted."""
    cluster = without_none({"server": server, "certificate-authority-data": encode(ca) if ca else None})
    return yaml.safe_dump(single(cluster, {"token": token}, namespace=namespace))
