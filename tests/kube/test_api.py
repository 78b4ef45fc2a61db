"""The client against a real API server, behind a proxy that misbehaves."""

import base64
import json
import ssl
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx2
import pytest
import trustme

from metalfleet.base.errors import Failure
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import Api, ApiError, OddAnswerError, UnreachableError, connect
from metalfleet.kube.client.polling import until_gone
from metalfleet.kube.objects import CRD, NAMESPACE, SECRET, Kind, encode
from support.relay import DROP, HTML_404, Answer, Relay

CANARY = "CANARY-9f2c"
ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")
VIEW = ROLE.ref("view")
NOT_FOUND = {"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}
ODD = {
    "an HTML 404": HTML_404,
    "Go's own 404": Answer(404, "text/plain", "404 page not found\n"),
    "a JSON 404": Answer.json(404, {"message": "no route"}),
    "a gateway that lost the cluster": Answer.json(404, {**NOT_FOUND, "details": {"name": "c-m-7x2"}}),
    "a NotFound of nothing": Answer.json(404, NOT_FOUND),
    "a login page": Answer(200, "text/html", "<html>Sign in</html>"),
    "a redirect": Answer(302, "text/html", ""),
    "an empty 200": Answer(200, "application/json", ""),
    "an empty 502": Answer(502, "application/json", ""),
    "a list as an error": Answer.json(500, ["down"]),
    "an empty object": Answer.json(200, {}),
    "null": Answer.json(200, None),
    "an array": Answer.json(200, []),
    "another object": Answer.json(200, {"kind": "Pod", "metadata": {"name": "other"}}),
    "a failure as a 200": Answer.json(200, {**NOT_FOUND, "details": {"name": "view"}}),
}
CALLS = {
    "get": lambda api: api.get(VIEW),
    "list": lambda api: api.list(ROLE, metadata_only=True),
    "patch": lambda api: api.patch(VIEW, {}),
    "delete": lambda api: api.delete(VIEW, dry_run=True) is False,
    "serves": lambda api: api.serves(ROLE),
}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(simulate=False)


@pytest.fixture
def relay(cluster):
    with Relay(cluster) as relay:
        yield relay


def client(relay, patience=0, **user):
    api = Api({"server": relay.url}, user)
    api.patience = patience
    return api


@pytest.mark.parametrize("answer", ODD.values(), ids=ODD)
def test_an_odd_answer_is_never_taken_for_gone(relay, answer):
    cold, warm = client(relay), client(relay)
    assert warm.get(VIEW)
    for reached in (lambda path: True, lambda path: path != "/apis", lambda path: "clusterroles" in path):
        relay.intercept = lambda method, path, reached=reached: answer if reached(path) else None
        for name, call in CALLS.items():
            for api in (cold, warm) if name != "serves" or reached("/apis/") else ():
                with pytest.raises(OddAnswerError, match=r"as an API server would.*any proxy"):
                    call(api)


@pytest.mark.parametrize("answer", [HTML_404, ODD["a login page"], ODD["an empty 502"], DROP])
def test_one_odd_answer_or_dropped_connection_is_retried(relay, answer):
    api = client(relay, patience=15)
    for call in CALLS.values():
        left = [answer]
        relay.intercept = lambda method, path, left=left: left.pop() if left else None
        assert call(api)
        assert not left


def test_a_timeout_is_retried_even_if_it_outlasts_the_patience(relay):
    api, delays = client(relay, patience=0.1), [1.5]
    api._http.timeout = httpx2.Timeout(1)
    relay.intercept = lambda method, path: time.sleep(delays.pop() if delays else 0)
    assert api.get(VIEW)


def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(relay, monkeypatch):
    busy = Answer.json(429, {"kind": "Status", "status": "Failure", "message": "too many requests"})
    api, rests = client(relay, patience=15), []
    assert api.get(VIEW)
    answers = [busy._replace(headers=(("Retry-After", each),)) for each in ("7", "86400", "soon")]
    relay.intercept = lambda method, path: answers.pop(0) if answers else None
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=rests.append))
    assert api.get(VIEW)
    assert rests == [7, 60, 0.4]


def test_an_impatient_client_leaves_the_shared_one_patient(relay):
    api, answers = client(relay, patience=15), [DROP, DROP]
    relay.intercept = lambda method, path: answers.pop() if answers else None
    with pytest.raises(UnreachableError):
        api.impatient().get(VIEW)
    assert api.get(VIEW)


def test_a_kind_that_never_comes_to_be_served_is_named(relay):
    api = client(relay)
    api.startup = 0.3
    with pytest.raises(ApiError, match=r"does not serve Absent in example\.com/v1"):
        api.apply({"apiVersion": "example.com/v1", "kind": "Absent", "metadata": {"name": "a"}})


def test_a_list_is_never_cut_short_at_a_page(relay, monkeypatch):
    monkeypatch.setattr("metalfleet.kube.client.api._PAGE", 2)
    api, answers = client(relay), [HTML_404, None]
    assert len(api.list(NAMESPACE)) > 2
    relay.intercept = lambda method, path: answers.pop() if "namespaces" in path else None
    with pytest.raises(OddAnswerError):
        api.list(NAMESPACE)


def test_an_apply_is_not_done_until_the_api_server_says_so(relay):
    api = client(relay)
    with pytest.raises(ApiError, match='namespaces "nowhere" not found'):
        api.apply(SECRET.new("one", "nowhere"))
    relay.intercept = lambda method, path: Answer.json(200, {"kind": "ok"})
    with pytest.raises(OddAnswerError):
        api.apply(SECRET.new("one", "default"))


def test_what_the_api_server_itself_lacks_is_gone(cluster):
    api, widget = cluster.api, Kind("example.com/v1", "Widget")
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]}
    api.apply(CRD.new("widgets.example.com", spec=spec))
    api.apply(widget.new("one"))
    api.delete(CRD.ref("widgets.example.com"))
    until_gone(api, [CRD.ref("widgets.example.com")], 60)

    unserved = [widget, Kind("example.org/v1", "Widget"), Kind("apps/v9", "Widget"), Kind("v1", "Widget")]
    missing = [SECRET.ref("one", "default"), SECRET.ref("one", "nowhere"), SECRET.ref("one"), ROLE.ref("a/b")]
    for ref in (*(kind.ref("one") for kind in unserved), *missing):
        assert (api.get(ref), api.patch(ref, {}), api.delete(ref)) == (None, None, False)
    assert [(api.list(kind), api.serves(kind)) for kind in unserved] == [([], False)] * 4


def plugin(script, **more):
    command = {"command": sys.executable, "args": ["-Sc", script], **more}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command}}


def printing(**status):
    return plugin(f"print({json.dumps({'status': status})!r})")


@pytest.mark.parametrize("padding", ["\n", " ", "\r\n"])
def test_white_space_around_a_token_is_no_part_of_it(relay, tmp_path, padding):
    (tmp_path / "token").write_text(CANARY + padding)
    for user in (
        {"token": CANARY + padding},
        {"tokenFile": str(tmp_path / "token")},
        printing(token=CANARY + padding),
    ):
        assert client(relay, **user).get(VIEW)
        assert relay.authorization == f"Bearer {CANARY}"


def test_a_token_that_is_rejected_is_fetched_again(relay, tmp_path):
    (file := tmp_path / "token").write_text("first")
    api = client(relay, tokenFile=str(file))
    api.get(VIEW)
    file.write_text("second")
    relay.intercept = lambda *_: Answer.json(401, {}) if relay.authorization == "Bearer first" else None
    assert api.get(VIEW)


@pytest.mark.parametrize(
    ("entry", "user", "said"),
    [
        ({}, {"token": f"{CANARY}\nmore"}, "`token` has a line break"),
        ({}, {"token": f"{CANARY}é"}, "`token` has a line break or another character"),
        ({}, {"token": [CANARY]}, "token"),
        ({}, {"tokenFile": "no-such-file"}, "cannot read the token in no-such-file"),
        ({}, {"client-certificate-data": encode(CANARY)}, "certificate without its key"),
        ({}, {"client-certificate-data": encode(CANARY), "client-key-data": CANARY}, "cannot use the kubeconfig"),
        ({}, {"auth-provider": {"config": {"id-token": CANARY}}}, "auth-provider not supported"),
        ({}, plugin(f"print('Log in first: {CANARY}')"), "printed no ExecCredential"),
        ({}, plugin(f"print('[\"{CANARY}\"]')"), "printed no ExecCredential"),
        ({}, printing(token=f"{CANARY}\nmore"), "has a line break"),
        ({}, printing(clientCertificateData="x", clientKeyData=CANARY), "gives a certificate"),
        ({}, plugin("import os, sys; sys.exit('expired: ' + os.environ['KEY'])", env=[{"name": "KEY", "value": CANARY}]), "status 1: expired"),
        ({}, plugin("", command="no-such-plugin"), "cannot run the exec plugin no-such-plugin"),
        ({"server": f"http://me:{CANARY}@RELAY"}, {}, r"cannot reach http://127\.0\.0\.1:\d+ "),
        ({"server": f"http://me:{CANARY}/x@RELAY"}, {}, "`server` is not a URL"),
        ({"server": f"me:{CANARY}@RELAY"}, {}, "`server` is not a URL"),
        ({"server": "https://127.0.0.1:port"}, {}, "`server` is not a URL"),
        ({"server": 6443}, {}, "malformed"),
        ({"proxy-url": f"http://me:{CANARY}@RELAY"}, {}, "cannot reach"),
        ({"proxy-url": f"ftp://me:{CANARY}@RELAY"}, {}, "`proxy-url` is not a URL"),
        ({"proxy-url": f"socks5://me:{CANARY}@RELAY"}, {}, "socksio"),
    ],
)  # fmt: skip
def test_a_login_that_cannot_work_is_explained_and_never_quoted(relay, monkeypatch, entry, user, said):
    monkeypatch.setattr(Api, "patience", 0)
    relay.intercept = lambda method, path: DROP
    text = json.dumps(kubeconfig.single({"server": relay.url, **entry}, user))
    with pytest.raises(Failure, match=said) as failure:
        connect(text.replace("RELAY", relay.url.removeprefix("http://"))).get(VIEW)
    assert CANARY not in str(failure.value)
    assert encode(CANARY) not in str(failure.value)


def test_a_server_that_echoes_the_login_is_not_quoted(relay):
    relay.intercept = lambda *_: Answer.json(403, {**NOT_FOUND, "message": f"bad {relay.authorization}"})
    for user in ({"token": CANARY}, printing(token=CANARY), {"username": "me", "password": CANARY}):
        with pytest.raises(ApiError, match=r"^bad \w+ \[secret\]$"):
            client(relay, **user).get(VIEW)


def test_a_client_key_logs_in_without_being_written_to_disk(monkeypatch):
    class Version(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"gitVersion": "v1.34.0"}')

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    mine, files, make = authority.issue_cert("me"), [], tempfile.NamedTemporaryFile

    def kept(*arguments, **options):
        files.append(file := make(*arguments, **options))
        file.close = lambda: None
        return file

    def data(blob):
        return base64.b64encode(blob.bytes()).decode()

    monkeypatch.setattr(tempfile, "NamedTemporaryFile", kept)
    with HTTPServer(("127.0.0.1", 0), Version) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        entry = {
            "server": f"https://127.0.0.1:{server.server_port}",
            "certificate-authority-data": data(authority.cert_pem),
        }
        user = {
            "client-certificate-data": data(mine.cert_chain_pems[0]),
            "client-key-data": data(mine.private_key_pem),
        }
        assert Api(entry, user).request("GET", "/version") == {"gitVersion": "v1.34.0"}
        anonymous = Api(entry, {})
        anonymous.patience = 0
        with pytest.raises(UnreachableError):
            anonymous.request("GET", "/version")
        server.shutdown()
    assert files
    assert not any(b"PRIVATE KEY" in (file.seek(0), file.read())[1] for file in files)
