"""A small internet on loopback: a web server and real OCI registries, stocked with stand-ins."""

import base64
import gzip
import hashlib
import io
import json
import os
import ssl
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
import rattler
import trustme
import yaml
from pydantic import SecretStr

from metalfleet.catalog import bundling, tools
from metalfleet.catalog.artifacts import Chart, ChartFile, ImageList, Manifest
from metalfleet.catalog.programs import (
    BUNDLED_PACKAGES,
    CRANE_PACKAGE,
    OLDEST_PULUMI_PACKAGES,
    PULUMI,
    Program,
)
from metalfleet.cli.main import main
from metalfleet.kube.client.polling import Pending, until
from metalfleet.sandbox import bundle
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.system import all_systems, deployment
from metalfleet.stacks import air_gap
from metalfleet.stacks.environment import Environment
from support.project import write_stack_file

USER, PASSWORD = "puller", "s3cret-registry-pw"
AUTHORITY = trustme.CA()
CA = AUTHORITY.cert_pem.bytes().decode()
REGISTRY = "registry.example.com:5000"
BUNDLE_URL = "http://files.example.com/bundle"
EXTENSION = "https://pages.example.org/extension.tgz"


def mirror(host=REGISTRY, **keys):
    """The keys that put a stack behind an air gap."""
    registry = {"host": host, "ca": CA, "username": USER, "password": SecretStr(PASSWORD)}
    return {
        "bundle": "bundle",
        "bundleUrl": BUNDLE_URL,
        "registry": registry,
        "airGapped": True,
        "inside": ["example.com"],
        **keys,
    }


@cache
def crane_program():
    return tools.conda_prefix(CRANE_PACKAGE) / "bin" / "crane"


class _Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers=(), body=b"", length=None):
        self.send_response(status)
        for key, value in {
            "Content-Length": str(len(body) if length is None else length),
            **dict(headers),
        }.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    def __init__(self, handler, context=None):
        super().__init__(("127.0.0.1", 0), handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.host = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        pass  # A client that hangs up, or that rejects the certificate.

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Web(Server):
    """Serves `files` by path, with ranges and entity tags. `faults` has, by path, what to do next instead."""

    def __init__(self):
        self.files, self.faults, self.requests = {}, {}, []
        web = self

        class Handler(_Quiet):
            def do_GET(self):
                path = unquote(self.path).removeprefix("/")
                web.requests.append((path, self.headers["Range"]))
                fault = (web.faults.get(path) or [None]).pop(0)
                fault = fault() if callable(fault) else fault
                if path not in web.files or isinstance(fault, int):
                    return self.answer(fault or 404)
                body = web.files[path]
                tag = f'"{hashlib.sha256(body).hexdigest()}"'
                if self.headers["If-None-Match"] == tag:
                    return self.answer(304)
                start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == tag else 0
                rest = body[start:]
                return self.answer(
                    206 if start else 200,
                    {"ETag": tag},
                    rest[: len(rest) // 2] if fault == "cut" else rest,
                    len(rest),
                )

        super().__init__(Handler)
        self.url = f"http://{self.host}"

    def put(self, url, content):
        self.files[unquote(url.partition("://")[2])] = (
            content.encode() if isinstance(content, str) else content
        )

    def put_chart(self, chart, content):
        base = chart.source.partition("://")[2].rstrip("/")
        index = json.loads(self.files.get(f"{base}/index.yaml", '{"entries": {}}'))
        entry = {
            "version": chart.version.removeprefix("v"),
            "urls": [f"{chart.name}-{chart.version}.tgz"],
            "digest": hashlib.sha256(content).hexdigest(),
        }
        index["entries"][chart.name] = [entry, *index["entries"].get(chart.name, ())]
        self.files |= {
            f"{base}/index.yaml": json.dumps(index).encode(),
            f"{base}/{entry['urls'][0]}": content,
        }


@contextmanager
def registry():
    """The host of a `crane registry serve`."""
    host = f"127.0.0.1:{free_port()}"

    def answers():
        try:
            HTTPConnection(host).request("GET", "/v2/")
        except OSError as error:
            raise Pending(str(error)) from None

    with subprocess.Popen(
        [crane_program(), "registry", "serve", f"--address={host}"], stderr=subprocess.DEVNULL
    ) as process:
        try:
            until("the registry", 60, answers)
            yield host
        finally:
            process.terminate()


def guarded(backend):
    """A front for a registry, with TLS from a private CA and a login."""

    class Handler(_Quiet):
        def forward(self):
            body = (
                b"".join(self.chunks())
                if self.headers["Transfer-Encoding"]
                else self.rfile.read(int(self.headers["Content-Length"] or 0))
            )
            if (
                self.headers["Authorization"]
                != f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"
            ):
                return self.answer(401, {"WWW-Authenticate": 'Basic realm="site"'})
            connection = HTTPConnection(backend)
            connection.request(
                self.command,
                self.path,
                body,
                {key: value for key, value in self.headers.items() if key != "Transfer-Encoding"},
            )
            response = connection.getresponse()
            return self.answer(
                response.status,
                [each for each in response.getheaders() if each[0] != "Transfer-Encoding"],
                response.read(),
            )

        def chunks(self):
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = forward  # noqa: N815

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(context)
    return Server(Handler, context)


def crane(*arguments, stdin=b"", **env):
    result = subprocess.run(
        [crane_program(), *map(str, arguments)], input=stdin, env={**os.environ, **env}, capture_output=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.decode().strip()


def push_image(name):
    """An image whose one layer holds its name. Returns its digest."""
    layer = gzip.decompress(bundle.archive({"name": name.partition("/")[2]}))
    return crane("append", "--oci-empty-base", "-f", "-", "-t", name, stdin=layer).rpartition("@")[2]


def script(name):
    return f"#!/bin/sh\necho stand-in for {name}\n"


def small_chart(chart, files=()):
    about = yaml.safe_dump({"apiVersion": "v2", "name": chart.name, "version": chart.version})
    return bundle.archive(
        {f"{chart.name}/{name}": text for name, text in {"Chart.yaml": about, **dict(files)}.items()}
    )


_RELEASED_PULUMI = (["pulumi"], ["pulumi-language-python"])


def _stock_channel(web):
    """conda-forge with a stand-in for each package, as the real ones are hundreds of megabytes."""
    packages, subdir = {}, str(rattler.Subdir.current())
    # The release bundles Pulumi from here too.
    for spec, programs in (
        BUNDLED_PACKAGES | dict(zip(OLDEST_PULUMI_PACKAGES, _RELEASED_PULUMI, strict=True))
    ).items():
        name, version = spec.split(" ==")
        about = {
            "name": name,
            "version": version,
            "build": "0",
            "build_number": 0,
            "depends": [],
            "subdir": subdir,
        }
        files = {f"bin/{program}": script(program) for program in programs}
        paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"} for path in files]}
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w:bz2") as tar:
            for path, text in {
                "info/index.json": json.dumps(about),
                "info/paths.json": json.dumps(paths),
                **files,
            }.items():
                entry = tarfile.TarInfo(path)
                entry.size, entry.mode = len(text), 0o755
                tar.addfile(entry, io.BytesIO(text.encode()))
        file = f"{name}-{version}-0.tar.bz2"
        packages[file] = about | {"sha256": hashlib.sha256(content.getvalue()).hexdigest()}
        web.put(f"https://conda.anaconda.org/conda-forge/{subdir}/{file}", content.getvalue())
    for folder, listed in ((subdir, packages), ("noarch", {})):
        web.put(
            f"https://conda.anaconda.org/conda-forge/{folder}/repodata.json",
            json.dumps({"info": {"subdir": folder}, "packages": listed}),
        )


def _stand_in(file, scratch):
    if isinstance(file, Chart) and file.name == "harvester":
        return small_chart(
            file, {"values.yaml": yaml.safe_dump({"plugin": {"compressedEndpoint": EXTENSION}})}
        )
    if isinstance(file, Chart | Manifest) and any(
        file.name == known.name for system in all_systems() for known in system.stand_ins
    ):
        bundle.write(scratch, file)
        return (scratch / file.bundle_path).read_bytes()
    if isinstance(file, Chart):
        pod = deployment(file.name, "{{ .Release.Namespace }}", "IMAGE")
        template = yaml.safe_dump(pod).replace("IMAGE", "{{ .Values.image }}")
        return small_chart(
            file, {"values.yaml": f"image: ghcr.io/acme/{file.name}:1", "templates/app.yaml": template}
        )
    if isinstance(file, Manifest):
        controller = deployment(
            "manager", "${NAMESPACE:=capi}", f"registry.k8s.io/providers/{file.name}:{file.version}"
        )
        return yaml.safe_dump({"kind": "Metadata"} if file.name.endswith("metadata") else controller).encode()
    if isinstance(file, ImageList):
        return f"# A comment\r\nrancher/of-{file.name}:1\r\n\r\ndocker.io/rancher/shared:1\r\n".encode()
    if file == PULUMI:
        names = ("pulumi", "pulumi-language-python", "pulumi-language-go", "../pulumi-python-outside")
        return bundle.archive({f"pulumi/{name}": script(name) for name in names})
    if isinstance(file, Program):
        return (
            bundle.archive({file.name: script(file.name)}) if file.is_plugin else script(file.name).encode()
        )
    return hashlib.sha256(file.url.encode()).digest() * 4096


def stock(web, images, stack_file, scratch):
    """Publish a stand-in for all that a stack file needs: its files on `web`, its images at that host."""
    scratch.mkdir(exist_ok=True)
    sources, copies = air_gap.needs(Environment.from_file(stack_file)), {}
    for file in bundling.files_of(sources.needs):
        content, copies[file] = _stand_in(file, scratch), scratch / f"{len(copies)}.tgz"
        copies[file].write_bytes(content)
        if isinstance(file, Chart) and file.source.startswith("oci://"):
            target = f"oci://{images}/{file.source.removeprefix('oci://')}"
            subprocess.run(
                [tools.find("helm"), "push", "--plain-http", copies[file], target],
                check=True,
                capture_output=True,
            )
        elif isinstance(file, Chart):
            web.put_chart(file, content)
        else:
            web.put(EXTENSION if isinstance(file, ChartFile) else file.url, content)
    _stock_channel(web)
    wanted = [
        each
        for each in bundling.images_of(sources.needs, copies.get)[0]
        if not (each.digest or sources.is_inside(each.registry))
    ]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(push_image, [f"{images}/{each}" for each in wanted]))


@contextmanager
def machine(folder):
    """One with Helm and crane on its path, and an empty cache. Its proxy is a closed port on loopback."""
    tools.install()
    path = os.pathsep.join([str(crane_program().parent), str(tools.bin_folder()), os.environ["PATH"]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", path)
        patch.setenv("METALFLEET_CACHE", str(folder))
        patch.setenv("DOCKER_CONFIG", str(folder))
        for name, value in {
            "https_proxy": f"http://127.0.0.1:{free_port()}",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
            patch.setenv(name.upper(), value)
        patch.setattr("metalfleet.catalog.downloads._PAUSES", (0, 0))
        yield patch


def stack_file(folder, config):
    file = folder / "Pulumi.site.yaml"
    write_stack_file(file, {"clusters": {"mgmt": {"kubeconfig": "mgmt.kubeconfig"}}, **config})
    return file


def command(*words):
    return main([str(word) for word in words])
