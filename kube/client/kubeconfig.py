"""Reading and writing kubeconfigs."""

import base64
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import yaml

from metalfleet.base.errors import Failure
from metalfleet.base.masking import maskable
from metalfleet.base.yaml_reading import Limits, YamlError, load
from metalfleet.kube.objects import Object, dig, encode, without_none

MALFORMED = "the kubeconfig is malformed; check it with `kubectl config view`"
_MAX_MEBIBYTES, _LIMITS = 32, Limits(depth=20, values=500_000)
_EXEC_GROUP = "client.authentication.k8s.io"
_LOCAL = ("exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "certificate-authority")
_MOST_WORDS = 32
"""In a cluster's name, which has at most 63 characters."""
_LOGIN = re.compile(r"(\w+://)?(.*)@", re.DOTALL)


def is_inline(kubeconfig: str) -> bool:
    """Whether this is a kubeconfig's text rather than its path."""
    return "\n" in kubeconfig or kubeconfig.startswith("{")


def read(kubeconfig: str, base: Path = Path()) -> tuple[str, Path | None]:
    """The text, and the file that it came from."""
    if is_inline(kubeconfig):
        return kubeconfig, None
    file = Path(kubeconfig)
    try:
        file = base / file.expanduser()
        if file.stat().st_size > _MAX_MEBIBYTES << 20:
            raise Failure(f"{file} is over {_MAX_MEBIBYTES} MiB, so it is no kubeconfig; move it away")
        return file.read_text(encoding="utf-8-sig"), file.absolute()
    except (OSError, ValueError, RuntimeError) as error:
        # A one-line value that was meant as a kubeconfig's text must not be echoed.
        shown = file if len(kubeconfig) < 200 else "of that name"
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else getattr(error, "strerror", error)
        raise Failure(
            f"cannot read the kubeconfig {shown} ({reason}); "
            "give a path from the project's folder, or the file's text as a secret"
        ) from None


class Entries(NamedTuple):
    """By name, so that choosing each of a thousand contexts is quick."""

    contexts: dict[str, Object]
    clusters: dict[str, Object]
    users: dict[str, Object]
    current: object


@lru_cache(maxsize=8192)
def entries(text: str) -> Entries:
    """Shared between callers, so that each file of a fleet is parsed and vetted once."""
    if not text.strip():
        raise Failure("the kubeconfig is empty; save it again")
    if len(re.findall(r"^contexts:", text, re.MULTILINE)) > 1:
        raise Failure("it is several kubeconfigs end to end; merge them with `kubectl config view --flatten`")
    try:
        document = load(text, _LIMITS)
        contexts, clusters, users = (_by_name(document, part) for part in ("context", "cluster", "user"))
    except YamlError as error:
        fault = "" if error.limit else f"malformed at line {error.line}: "
        raise Failure(f"the kubeconfig is {fault}{error}" if error.line else MALFORMED) from None
    except (AttributeError, KeyError, TypeError):
        raise Failure(MALFORMED) from None
    if not contexts:
        raise Failure("the kubeconfig has no context; add one with `kubectl config set-context`")
    return Entries(contexts, clusters, users, document.get("current-context"))


def _by_name(document: Object, part: str) -> dict[str, Object]:
    found = {}
    for entry in document.get(f"{part}s") or ():
        if not isinstance(name := entry["name"], str):
            raise Failure(f"YAML read a name in the kubeconfig's {part}s as no text; put it in quotes")
        if name in found:
            raise Failure(f"the kubeconfig has two {part}s named {name}; rename one")
        found[name] = entry.get(part) or {}
    return found


def select(text: str, context: str | None) -> tuple[Object, Object]:
    """The cluster and user entries of one context.

    `current-context` counts only if it is alone: `kubectl config use-context` must not redirect a stack.
    """
    contexts, clusters, users, current = entries(text)
    try:
        if context is None and list(contexts) == [current]:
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
    except (AttributeError, KeyError, TypeError):
        raise Failure(MALFORMED) from None


def self_contained(text: str, source: object) -> tuple[Object, Object]:
    """`select` for one that a cluster holds. Whoever can write it there must not run programs or read files here."""
    cluster, user = select(text, None)
    if named := [key for key in _LOCAL if key in cluster | user]:
        raise Failure(f"{source} has `{named[0]}`, and only credentials within it are used")
    return cluster, user


def certificates(kubeconfig: str, context: str | None) -> str:
    """The PEM text of one context's CA and client certificate, as far as it can be read."""
    text, file = read(kubeconfig)
    found = []
    for entry, key in zip(
        select(text, context), ("certificate-authority", "client-certificate"), strict=True
    ):
        with suppress(KeyError, OSError, TypeError, ValueError):
            data, folder = entry.get(f"{key}-data"), file.parent if file else Path()
            found.append(base64.b64decode(data).decode() if data else (folder / entry[key]).read_text())
    return "\n".join(found)


def require_valid(cluster: Object, user: Object) -> None:
    """Fail on what client-go refuses, and with it Helm's provider, clusterctl and every controller."""
    for entry, key in (
        (cluster, "certificate-authority"),
        (user, "client-certificate"),
        (user, "client-key"),
    ):
        if entry.get(key) and entry.get(f"{key}-data"):
            raise Failure(f"it has both {key} and {key}-data; keep one")
    if cluster.get("certificate-authority-data") in ("REDACTED", "DATA+OMITTED"):
        raise Failure("its CA is redacted; save it with `kubectl config view --raw`")
    has_ca = cluster.get("certificate-authority") or cluster.get("certificate-authority-data")
    if has_ca and cluster.get("insecure-skip-tls-verify"):
        raise Failure("it has both a CA and insecure-skip-tls-verify; keep the CA")
    if user.get("token") and (user.get("username") or user.get("password")):
        raise Failure("it has both a token and a password; keep one")
    if not (plugin := user.get("exec")):
        return
    version, mode = dig(plugin, "apiVersion"), dig(plugin, "interactiveMode")
    if version not in (f"{_EXEC_GROUP}/v1", f"{_EXEC_GROUP}/v1beta1"):
        raise Failure(f"its exec plugin has an apiVersion that kubectl refuses; set {_EXEC_GROUP}/v1beta1")
    if mode not in ("Never", "IfAvailable") and (mode or version == f"{_EXEC_GROUP}/v1"):
        raise Failure("its exec plugin needs `interactiveMode: Never`, as it runs with no terminal")


def through_rancher(text: str, context: str) -> Object | None:
    """For a context of an authorized cluster endpoint, the entry that reaches the same cluster through Rancher.

    Rancher writes `NAME` for that one, and `NAME-NODE` or `NAME-fqdn` with the same user for the others.
    """
    contexts, clusters, _, _ = entries(text)
    own, words = contexts[context], context.split("-")
    if "/k8s/clusters/" in clusters[own["cluster"]]["server"]:
        return None
    names = ("-".join(words[:count]) for count in range(min(len(words) - 1, _MOST_WORDS), 0, -1))
    twins = (contexts[name] for name in names if dig(contexts, name, "user") == own.get("user", ""))
    found = (clusters.get(twin["cluster"], {}) for twin in twins)
    return next((each for each in found if "/k8s/clusters/" in each.get("server", "")), None)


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
