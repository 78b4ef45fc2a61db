"""A thread-safe client for plain-dictionary objects, on lightkube's transport and logins.

Import this inside functions, or for types only: a Pulumi program that declares resources never needs it.
"""

import copy
import json
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import httpx2
import tenacity

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.base.masking import maskable, scrub
from metalfleet.kube.client import answers, permit
from metalfleet.kube.client import kubeconfig as kubeconfigs
from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.client.login import LoginError, http_client
from metalfleet.kube.client.snapshot import Snapshot
from metalfleet.kube.objects import MANAGER, Kind, Object, Ref

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_PAGE = 2000
_connecting = threading.Lock()
_BACK_OFF, _LONGEST_REST = tenacity.wait_exponential(0.1, max=2), 60
_STORAGE_IS_AWAY = re.compile(r"etcdserver: |rpc error: code = (Unavailable|DeadlineExceeded)")


class UnreachableError(OutageError):
    """The API server does not answer, or does not accept the credentials."""


class RejectedError(UnreachableError):
    """The API server does not accept the credentials."""


class OddAnswerError(OutageError):
    """Something answers, but not as an API server would. That tells nothing of the cluster."""


class ApiError(Failure):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class BusyError(ApiError, OutageError):
    """The API server turned a request away, and may take it later."""


@dataclass
class _Contact:
    """What a client and its copies have seen of the server."""

    has_answered: bool = False
    lost_at: float = -math.inf


class _TransientError(Exception):
    """One attempt's failure, the seconds for which to try again, and those for which the server asks to be left."""

    def __init__(self, failure: Failure, patience: float, retry_after: float = 0) -> None:
        self.failure, self.patience, self.retry_after = failure, patience, retry_after


def _retry_after(response: httpx2.Response) -> float:
    """API Priority and Fairness gives whole seconds."""
    seconds = response.headers.get("retry-after", "")
    return min(int(seconds), _LONGEST_REST) if re.fullmatch("[0-9]{1,9}", seconds) else 0


def _rest(state: tenacity.RetryCallState) -> float:
    asked: float = state.outcome.exception().retry_after  # type: ignore[union-attr]
    return max(asked, _BACK_OFF(state))


def _gives_up(state: tenacity.RetryCallState) -> bool:
    patience = state.outcome.exception().patience  # type: ignore[union-attr]
    # One timeout can use up all the patience.
    return not patience or (state.attempt_number > 1 and (state.seconds_since_start or 0) >= patience)


def _report(state: tenacity.RetryCallState) -> None:
    if state.attempt_number % 30 == 0:
        say(f"still trying ({state.seconds_since_start:.0f} s): {state.outcome.exception().failure}")  # type: ignore[union-attr]


def _retried(attempt: Callable[[], Any]) -> Any:
    try:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            wait=_rest,
            stop=_gives_up,
            before_sleep=_report,
            reraise=True,
        )(attempt)
    except _TransientError as last:
        raise last.failure from None


def connect(kubeconfig: str, context: str | None = None) -> "Api":
    """A client for a kubeconfig's path or text. A path is read afresh, so rotated credentials are seen."""
    text, file = kubeconfigs.read(kubeconfig)
    with _connecting:  # So that threads share one client, with its connections.
        return _connect(text, file, context)


@lru_cache(maxsize=256)
def _connect(text: str, file: Path | None, context: str | None) -> "Api":
    return Api(*kubeconfigs.select(text, context), file)


class Api:
    patience = 15.0
    """Seconds for which a dropped connection, a timeout, a busy server or an odd answer is retried."""
    endurance = 0.0
    """The same for a server that has answered before, if that is longer. A run that is applying sets it."""
    startup = 120.0
    """Seconds for which a write waits for its CRD or its admission webhook to come up."""
    snapshot: Snapshot | None = None
    """A preview may set it, and every read then goes through it."""

    def __init__(self, cluster: Object, user: Object, file: Path | None = None) -> None:
        self.server = kubeconfigs.without_login(cluster["server"])
        self._credentials = kubeconfigs.credentials(cluster, user)
        self._http = http_client(cluster, user, file)
        name = cluster.get("tls-server-name")
        self._extensions = {"sni_hostname": name} if name else {}
        self._resources: dict[Kind, tuple[str, bool]] = {}
        self._contact = _Contact()

    def impatient(self) -> Self:
        """A client that does not wait for a server that is away. This one may be shared, and stays as it is."""
        other = copy.copy(self)
        other.patience = 0
        return other

    def _retried_for(self, at_least: float) -> float:
        return max(at_least, self.endurance * self._contact.has_answered) if self.patience else 0

    def request(
        self,
        method: str,
        path: str,
        *,
        body: Any = None,
        expect: answers.Shape = answers.is_success,
        absent: Callable[[Object], bool] | None = None,
        **options: Any,
    ) -> Any:
        """The decoded answer, after retrying whatever is likely to pass. So a write may be sent twice.

        :param absent: Whether a 404 with this body proves that there is no such thing. That returns None.
        """
        content = None if body is None else json.dumps(body)

        def attempt() -> Any:
            permit.require()
            try:
                response = self._http.request(
                    method, path, content=content, extensions=self._extensions, **options
                )
            except (httpx2.RequestError, httpx2.InvalidURL, LoginError, UnicodeError) as error:
                raise _TransientError(*self._unreachable(error)) from None
            answer = _decoded(response.content)
            if response.is_success and expect(answer):
                self._contact.has_answered = True
                return answer
            if response.status_code == 404 and absent and absent(answer):
                return None
            is_own = answers.is_refusal(answer) and not (absent and response.status_code == 404)
            raise _TransientError(
                *self._refusal(response, answer if is_own else None), _retry_after(response)
            )

        if method == "GET" and (snapshot := self.snapshot):
            return snapshot.answer((self._http, path, repr(options)), lambda: _retried(attempt))
        return _retried(attempt)

    def _unreachable(self, error: Exception) -> tuple[Failure, float]:
        is_ours = isinstance(error, httpx2.LocalProtocolError | httpx2.InvalidURL | UnicodeError)
        # Those quote the request's headers.
        reason = scrub("" if is_ours else str(error), self._credentials) or type(error).__name__
        failure = UnreachableError(
            f"cannot reach {self.server} ({reason}); check the kubeconfig and the network, then run again"
        )
        if is_ours or isinstance(error, LoginError):
            return failure, 0 if is_ours else self._retried_for(0)
        self._contact.lost_at = time.monotonic()
        return failure, self._retried_for(self.patience)

    def _refusal(self, response: httpx2.Response, refusal: Object | None) -> tuple[Failure, float]:
        status, request = response.status_code, response.request
        # A server that has just started knows no token and no role yet.
        is_starting = time.monotonic() - self._contact.lost_at < self.patience
        if status == 401:
            rejected = RejectedError(f"{self.server} rejects the kubeconfig's credentials; renew them")
            return rejected, self.patience * is_starting
        if refusal is None or not response.is_error:
            content = response.headers.get("content-type", "").partition(";")[0] or "no content type"
            odd = OddAnswerError(
                f"{self.server} did not answer {request.method} {request.url.path} as an API server would "
                f"(HTTP {status}, {content}); check the address and any proxy on the way, then run again"
            )
            return odd, self._retried_for(self.patience)
        sent = request.headers.get("authorization", "").partition(" ")[2]
        message = scrub(refusal.get("message", f"HTTP {status}"), [*self._credentials, *maskable([sent])])
        if "failed calling webhook" in message:
            return ApiError(status, message), self.startup
        if status in (429, 502, 503, 504) or (status == 500 and _STORAGE_IS_AWAY.search(message)):
            return BusyError(status, message), self._retried_for(self.patience)
        return ApiError(status, message), self.patience * (status == 403 and is_starting)

    def _resource(self, kind: Kind) -> tuple[str, bool] | None:
        """The kind's plural and whether it is namespaced; None while it is not served."""
        return self._resources.get(kind) or self._discover(kind)

    def _discover(self, kind: Kind) -> tuple[str, bool] | None:
        served = self.request(
            "GET",
            _group_path(kind),
            expect=lambda answer: answers.is_resource_list(answer, kind),
            absent=lambda _: not self._lists(kind.api_version),
        )
        found = {
            Kind(kind.api_version, each["kind"]): (each["name"], each["namespaced"])
            for each in (served and served["resources"]) or ()
            if "/" not in each["name"]
        }
        self._resources.update(found)
        if kind not in found:
            self._resources.pop(kind, None)
        return found.get(kind)

    def _lists(self, api_version: str) -> bool:
        """The API server's own 404 for an unknown group is plain text, and could be anybody's."""
        if api_version == "v1":
            return True
        groups = self.request("GET", "/apis", expect=answers.is_group_list, absent=lambda _: False)["groups"]
        return any(
            each["groupVersion"] == api_version for group in groups for each in group["versions"] or ()
        )

    def _if_exists(self, method: str, ref: Ref, subresource: str = "", **options: Any) -> Object | None:
        """None only if the API server says that the object or its kind does not exist."""
        resource = self._resource(ref.type)
        path = resource and self._path(ref)
        if not (resource and path and ref.name) or "/" in ref.name or (resource[1] and not ref.namespace):
            return None
        found: Object | None = self.request(
            method,
            path + subresource,
            absent=lambda answer: answers.is_not_found(answer, ref) or not self.serves(ref.type),
            **{"expect": lambda answer: answers.is_object(answer, ref), **options},
        )
        return found

    def _collection(self, kind: Kind, namespace: str | None) -> str | None:
        if (resource := self._resource(kind)) is None:
            return None
        plural, namespaced = resource
        return f"{_group_path(kind)}/{f'namespaces/{namespace}/' if namespaced and namespace else ''}{plural}"

    def _path(self, ref: Ref) -> str | None:
        collection = self._collection(ref.type, ref.namespace)
        return collection and f"{collection}/{ref.name}"

    def _writable(self, ref: Ref) -> str:
        try:
            return str(
                tenacity.Retrying(
                    retry=tenacity.retry_if_not_result(bool),
                    wait=tenacity.wait_fixed(0.1),
                    stop=tenacity.stop_after_delay(self.startup),
                )(self._path, ref)
            )
        except tenacity.RetryError:
            raise ApiError(404, f"{self.server} does not serve {ref.kind} in {ref.api_version}") from None

    def serves(self, kind: Kind) -> bool:
        return self._discover(kind) is not None

    def is_namespaced(self, kind: Kind) -> bool | None:
        """None while the kind is not served."""
        return resource[1] if (resource := self._resource(kind)) else None

    def is_healthy(self) -> bool:
        return self._text("/healthz") == "ok"

    def get(self, ref: Ref) -> Object | None:
        """The object, or None if it or its kind does not exist."""
        return self._if_exists("GET", ref)

    def list(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> list[Object]:
        """Every object that matches the selectors; none if the kind does not exist."""
        path, items = self._collection(kind, namespace), []
        params = {"limit": _PAGE, "labelSelector": labels, "fieldSelector": fields, "continue": ""}
        # The server would spend longer compressing a large answer than a data centre's network saves.
        headers = {
            "Accept": _METADATA_ONLY if metadata_only else "application/json",
            "Accept-Encoding": "identity",
        }
        while path:
            page = self.request(
                "GET",
                path,
                params=params,
                headers=headers,
                expect=answers.is_page,
                absent=lambda _: not self.serves(kind),
            )
            if page is None:
                return []
            items += [
                {**item, "apiVersion": kind.api_version, "kind": kind.kind} for item in page["items"] or ()
            ]
            params["continue"] = page["metadata"].get("continue")
            if not params["continue"]:
                break
        return items

    def log(self, pod: Ref, *, lines: int, previous: bool = False) -> str:
        """The end of the log of a pod's only container; empty if it cannot be had."""
        return self._text(f"{self._path(pod)}/log", params={"tailLines": lines, "previous": previous})

    def _text(self, path: str, **options: Any) -> str:
        try:
            response = self._http.get(path, extensions=self._extensions, **options)
        except (httpx2.RequestError, LoginError):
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
                    event = _decoded(line)
                    if event.get("type") in ("ADDED", "MODIFIED", "DELETED"):
                        yield event["type"], event["object"]

    def apply(self, obj: Object, *, manager: str = MANAGER, dry_run: bool = False) -> Object:
        """Server-side apply, with strict validation. Every field that is sent becomes `manager`'s."""
        params = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        applied: Object = self.request(
            "PATCH",
            self._writable(Ref.of(obj)),
            body=obj,
            expect=lambda answer: answers.is_object(answer, Ref.of(obj)),
            params={**params, "dryRun": "All"} if dry_run else params,
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
        return applied

    def update(self, obj: Object, *, manager: str) -> Object | None:
        """Replace the version that was read. Returns None if the object does not exist."""
        headers = {"Content-Type": "application/json"}
        return self._if_exists(
            "PUT", Ref.of(obj), body=obj, params={"fieldManager": manager}, headers=headers
        )

    def patch(
        self, ref: Ref, changes: Mapping[str, Any], *, status: bool = False, manager: str = MANAGER
    ) -> Object | None:
        """A merge patch, in which None removes a field. Returns None if the object does not exist."""
        return self._if_exists(
            "PATCH",
            ref,
            "/status" * status,
            body=changes,
            params={"fieldManager": manager},
            headers={"Content-Type": "application/merge-patch+json"},
        )

    def evict(self, pod: Ref) -> None:
        """Raises `BusyError` while a disruption budget forbids it."""
        eviction = Kind("policy/v1", "Eviction").new(pod.name, pod.namespace)
        self.impatient()._if_exists(
            "POST",
            pod,
            "/eviction",
            body=eviction,
            headers={"Content-Type": "application/json"},
            expect=answers.is_success,
        )

    def delete(self, ref: Ref, *, uid: str | None = None, dry_run: bool = False) -> bool:
        """Ask for deletion, of that very object if `uid` is given. Returns whether it lingers."""
        body = {"preconditions": {"uid": uid}, "propagationPolicy": "Background", "dryRun": ["All"] * dry_run}
        answer = self._if_exists(
            "DELETE",
            ref,
            body=body,
            headers={"Content-Type": "application/json"},
            expect=lambda answer: answers.is_deletion(answer, ref),
        )
        return answer is not None and answer["kind"] != "Status"


def _decoded(content: str | bytes) -> Object:
    """Empty for whatever is no JSON object."""
    try:
        answer = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}


def _group_path(kind: Kind) -> str:
    return f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
