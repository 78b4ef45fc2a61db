"""Pins that a bot can bump, and downloads behind them."""

import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from metalfleet.base.errors import Failure
from metalfleet.catalog import versions
from metalfleet.catalog.artifacts import Chart, Manifest
from metalfleet.catalog.sources import Sources
from support.settings import ROOT


def test_renovate_reads_every_pin_that_is_marked_for_it():
    [manager] = json.loads((ROOT / "renovate.json").read_text())["customManagers"]
    text = (ROOT / "catalog/versions.py").read_text()
    found = list(re.finditer(manager["matchStrings"][0].replace("(?<", "(?P<"), text))
    assert len(found) == text.count("# renovate:")
    assert {match["depName"]: match["currentValue"] for match in found}["rancher/rancher"] == versions.RANCHER


def test_a_manifest_is_downloaded_once_and_only_when_allowed(tmp_path, monkeypatch):
    monkeypatch.setenv("METALFLEET_CACHE", str(tmp_path / "cache"))
    (tmp_path / "v1.0.0.yaml").write_text("---\n---\nkind: Namespace\n")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    manifest = Manifest("thing", "v1.0.0", f"http://127.0.0.1:{server.server_port}/{{version}}.yaml")
    assert Sources(fetch=False).manifest(manifest) == []
    assert Sources().manifest(manifest) == [{"kind": "Namespace"}]
    with pytest.raises(Failure, match="404"):
        Sources().manifest(manifest.at("v2.0.0"))
    server.shutdown()
    server.server_close()
    assert Sources(fetch=False).manifest(manifest) == [{"kind": "Namespace"}]


def test_a_bundle_that_lacks_a_version_says_which_file(tmp_path):
    with pytest.raises(Failure, match=r"has no charts/thing-1\.0\.0\.tgz"):
        Sources(tmp_path).chart(Chart("thing", "1.0.0", "https://charts.example.com"))
