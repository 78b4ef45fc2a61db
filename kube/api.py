"""A thread-safe client for plain-dictionary objects, on lightkube's transport and logins.

Import this inside functions, or for types only: a Pulumi program that declares resources never needs it.
"""

import json
import ssl
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import httpx2
from lightkube import ConfigError, KubeConfig
from lightkube.config import client_adapter

from metalfleet.catalog.failure import Failure
from metalfleet.kube import kubeconfig as kubeconfigs
from metalfleet.kube.objects import Kind, Object, Ref, merge
from metalfleet.kube.ownership import MANAGER

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_PAGE = 2000


class UnreachableError(Failure):
    """The API server does not answer, or does not accept the credentials."""


class ApiError(Failure):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def connect(kubeconfig: str, context: str | None = None) -> "Api":
    """A client for a kubeconfig's path or text. A path is read afresh, so rotated credentials are seen."""
    return _connect(*kubeconfigs.read(kubeconfig), context)


@lru_cache(maxsize=64)
def _connect(text: str, file: Path | None, context: str | None) -> "Api":
    return Api(*kubeconfigs.select(text, context), file)


class Api:
    patience = 15.0
    """Seconds for which a dropped connection or a busy server is retried."""
    startup = 120.0
    """Seconds for which a write waits for its CRD or its admission webhook to come up."""

    def __init__(self, cluster: Object, user: Object, file: Path | None = None) -> None:
        self.server: str = cluster["server"]
        if "exec" in user:
            # lightkube refuses the `v1` protocol by name, but it is the same as `v1beta1`.
            user = merge(user, {"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1"}})
        options = client_adapter.ConnectionParams(
            timeout=httpx2.Timeout(25, connect=10), proxy=cluster.get("proxy-url")
        )
        try:
            config = KubeConfig.from_dict(kubeconfigs.single(cluster, user), fname=file).get()
            assert config is not None
            self._http = client_adapter.Client(config, options)
        except (ConfigError, OSError, ValueError, ssl.SSLError) as error:
            raise Failure(f"cannot use the kubeconfig for {self.server}: {error}") from None
        name = cluster.get("tls-server-name")
        self._extensions = {"sni_hostname": name} if name else {}
        self._resources: dict[Kind, tuple[str, bool]] = {}

    def request(self, method: str, path: str, *, body: Any = None, **options: Any) -> Any:
        """The decoded answer, after retrying whatever is likely to pass."""
        content = None if body is None else json.dumps(body)
        started, pause = time.monotonic(), 0.1
        while True:
            failure: Failure
            try:
                response = self._http.request(
                    method, path, content=content, extensions=self._extensions, **options
                )
            except (httpx2.TransportError, ConfigError, FileNotFoundError) as error:
                failure = UnreachableError(
                    f"cannot reach {self.server} ({error or type(error).__name__}); "
                    "check the kubeconfig and the network, then run again"
                )
                limit = self.patience if isinstance(error, httpx2.NetworkError) else 0
            else:
                if response.is_success:
                    return response.json()
                failure, limit = self._refusal(response)
            if time.monotonic() - started >= limit:
                raise failure
            time.sleep(pause)
            pause = min(pause * 2, 2)

    def _refusal(self, response: httpx2.Response) -> tuple[Failure, float]:
        status = response.status_code
        if status == 401:
            return UnreachableError(f"{self.server} rejects the kubeconfig's credentials; renew them"), 0
        is_json = "json" in response.headers.get("content-type", "")
        message = response.json().get("message", "") if is_json else response.reason_phrase
        if "failed calling webhook" in message:
            return ApiError(status, message), self.startup
        return ApiError(status, message), self.patience if status in (429, 502, 503, 504) else 0

    def _resource(self, kind: Kind) -> tuple[str, bool] | None:
        """The kind's plural and whether it is namespaced; None while it is not served."""
        if kind not in self._resources:
            served = self._optional("GET", _group_path(kind)) or {}
            for each in served.get("resources", []):
                if "/" not in each["name"]:
                    self._resources[Kind(kind.api_version, each["kind"])] = each["name"], each["namespaced"]
        return self._resources.get(kind)

    def _optional(self, method: str, path: str | None, **options: Any) -> Any:
        try:
            return path and self.request(method, path, **options)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _collection(self, kind: Kind, namespace: str | None) -> str | None:
        if (resource := self._resource(kind)) is None:
            return None
        plural, namespaced = resource
        return f"{_group_path(kind)}/{f'namespaces/{namespace}/' if namespaced and namespace else ''}{plural}"

    def _path(self, ref: Ref) -> str | None:
        collection = self._collection(ref.type, ref.namespace)
        return collection and f"{collection}/{ref.name}"

    def _writable(self, ref: Ref) -> str:
        deadline = time.monotonic() + self.startup
        while (path := self._path(ref)) is None:
            if time.monotonic() > deadline:
                raise ApiError(404, f"{self.server} does not serve {ref.kind} in {ref.api_version}")
            time.sleep(0.1)
        return path

    def serves(self, kind: Kind) -> bool:
        self._resources.pop(kind, None)
        return self._resource(kind) is not None

    def get(self, ref: Ref) -> Object | None:
        """The object, or None if it or its kind does not exist."""
        found: Object | None = self._optional("GET", self._path(ref))
        return found

    def list(
        self, kind: Kind, namespace: str | None = None, *, labels: str = "", metadata_only: bool = False
    ) -> list[Object]:
        """Every object that matches the label selector; none if the kind does not exist."""
        path, items = self._collection(kind, namespace), []
        params = {"limit": _PAGE, "labelSelector": labels, "continue": ""}
        # The server would spend longer compressing a large answer than a data centre's network saves.
        headers = {
            "Accept": _METADATA_ONLY if metadata_only else "application/json",
            "Accept-Encoding": "identity",
        }
        while page := self._optional("GET", path, params=params, headers=headers):
            items += [
                {**item, "apiVersion": kind.api_version, "kind": kind.kind} for item in page["items"] or ()
            ]
            params["continue"] = page["metadata"].get("continue")
            if not params["continue"]:
                break
        return items

    def log(self, pod: Ref, *, lines: int, previous: bool = False) -> str:
        """The end of the log of a pod's only container; empty if it cannot be had."""
        params = {"tailLines": lines, "previous": previous}
        try:
            response = self._http.get(f"{self._path(pod)}/log", params=params, extensions=self._extensions)
        except httpx2.TransportError:
            return ""
        return str(response.text) if response.is_success else ""

    def watch(self, kind: Kind) -> Iterator[tuple[str, Object]]:
        """`ADDED` for each existing object, then every change, until the server closes the stream."""
        if path := self._collection(kind, None):
            # Asking for the newest state can time out for ever on an etcd with no progress notifications.
            params = {"watch": "true", "resourceVersion": "0"}
            with self._http.stream(
                "GET", path, params=params, timeout=None, extensions=self._extensions
            ) as response:
                for line in response.iter_lines() if response.is_success else ():
                    event = json.loads(line)
                    if event["type"] != "ERROR":
                        yield event["type"], event["object"]

    def apply(self, obj: Object, *, manager: str = MANAGER, dry_run: bool = False) -> Object:
        """Server-side apply, with strict validation. Every field that is sent becomes `manager`'s."""
        params = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        applied: Object = self.request(
            "PATCH",
            self._writable(Ref.of(obj)),
            body=obj,
            params={**params, "dryRun": "All"} if dry_run else params,
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
        return applied

    def patch(
        self, ref: Ref, changes: Mapping[str, Any], *, status: bool = False, manager: str = MANAGER
    ) -> Object | None:
        """A merge patch, in which None removes a field. Returns None if the object does not exist."""
        path = self._path(ref)
        patched: Object | None = self._optional(
            "PATCH",
            path and (f"{path}/status" if status else path),
            body=changes,
            params={"fieldManager": manager},
            headers={"Content-Type": "application/merge-patch+json"},
        )
        return patched

    def delete(self, ref: Ref, *, uid: str | None = None, dry_run: bool = False) -> bool:
        """Ask for deletion, of that very object if `uid` is given. Returns whether it lingers."""
        body = {"preconditions": {"uid": uid}, "propagationPolicy": "Background", "dryRun": ["All"] * dry_run}
        answer = self._optional(
            "DELETE", self._path(ref), body=body, headers={"Content-Type": "application/json"}
        )
        return bool(answer) and answer["kind"] != "Status"


def _group_path(kind: Kind) -> str:
    return f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
