"""Downloads, the cache behind them, and the names of images."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.errors import Failure
from metalfleet.catalog.artifacts import Chart, Manifest
from metalfleet.catalog.downloads import PassingError, Pinned, download, retrying, stopping
from metalfleet.catalog.images import Image, Registry, images_in_list, images_in_yaml
from metalfleet.catalog.sources import Sources
from support.air_gap import Web, machine, small_chart

CONTENT = bytes(range(256)) * 4096


@pytest.fixture
def web(tmp_path):
    with machine(tmp_path / "cache"), Web() as server:
        server.files["big"] = CONTENT
        yield server


def test_a_download_that_is_cut_goes_on_from_where_it_stopped(web, tmp_path):
    web.faults["big"] = ["cut", 503]
    retrying(lambda: download(f"{web.url}/big", tmp_path / "big"))
    assert (tmp_path / "big").read_bytes() == CONTENT
    half = f"bytes={len(CONTENT) // 2}-"
    assert web.requests == [("big", None), ("big", half), ("big", half)]
    assert not list(tmp_path.glob(".big*"))


def test_a_file_that_changed_in_between_is_not_spliced(web, tmp_path):
    web.faults["big"] = ["cut"]
    with pytest.raises(PassingError):
        download(f"{web.url}/big", tmp_path / "big")
    assert not (tmp_path / "big").exists()
    web.files["big"] = CONTENT[::-1]
    download(f"{web.url}/big", tmp_path / "big")
    assert (tmp_path / "big").read_bytes() == CONTENT[::-1]


def test_a_missing_file_is_asked_for_once(web, tmp_path):
    with pytest.raises(Failure, match="answered 404"):
        retrying(lambda: download(f"{web.url}/absent", tmp_path / "absent"))
    assert len(web.requests) == 1


def test_a_server_that_stays_away_is_given_up_and_a_stop_ends_the_pause(web, tmp_path):
    web.faults["big"] = [503] * 9
    with pytest.raises(PassingError, match="answered 503"):
        retrying(lambda: download(f"{web.url}/big", tmp_path / "big"))
    assert len(web.requests) == 3
    stopping.set()
    try:
        with pytest.raises(Failure, match="was stopped"):
            retrying(lambda: download(f"{web.url}/big", tmp_path / "big"))
    finally:
        stopping.clear()
    assert len(web.requests) == 4


def test_the_proxy_variables_are_honoured(web, tmp_path, monkeypatch):
    with Web() as proxy:
        proxy.files[f"{web.url}/big"] = b"by way of the proxy"
        monkeypatch.setenv("http_proxy", proxy.url)
        download(f"{web.url}/big", tmp_path / "direct")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name)
        download(f"{web.url}/big", tmp_path / "proxied")
    assert (tmp_path / "direct").read_bytes() == CONTENT
    assert (tmp_path / "proxied").read_bytes() == b"by way of the proxy"


def test_a_changed_manifest_behind_a_pinned_url_is_refused_until_it_is_accepted(web):
    manifest = Manifest("thing", "v1.0.0", f"{web.url}/{{version}}")
    web.files["v1.0.0"] = b"kind: Namespace"
    assert Sources().manifest(manifest) == [{"kind": "Namespace"}]
    web.faults["v1.0.0"] = [503]
    assert Sources().manifest(manifest) == [{"kind": "Namespace"}]
    Pinned(manifest.url).file.write_text("kind: Damaged")
    assert Sources().manifest(manifest) == [{"kind": "Namespace"}]
    web.files["v1.0.0"] = b"kind: Secret"
    for _ in range(2):
        with pytest.raises(Failure, match=r"v1\.0\.0 has changed since it was first downloaded") as refusal:
            Sources().manifest(manifest)
    record = Pinned(manifest.url).file.with_suffix(".json")
    assert str(refusal.value).endswith(f"delete {record}")
    record.unlink()
    assert Sources().manifest(manifest) == [{"kind": "Secret"}]


def test_a_chart_that_was_published_again_is_refused(web):
    chart = Chart("thing", "1.0.0", f"{web.url}/{web.host}")
    published = chart.at(source=f"https://{web.host}")
    web.put_chart(published, small_chart(chart))
    assert Sources().chart(chart) == Sources().chart(chart) == ("thing", chart.source)
    assert [path for path, _ in web.requests].count(f"{web.host}/index.yaml") == 1
    web.put_chart(published, small_chart(chart, {"values.yaml": "a: b"}))
    with pytest.raises(Failure, match=r"chart thing 1\.0\.0 of .* has changed"):
        Sources().chart(chart)


@pytest.mark.parametrize(
    ("name", "mirrored"),
    [
        ("nginx", "r.example.com/library/nginx:latest"),
        ("rancher/shell:v1", "r.example.com/rancher/shell:v1"),
        ("index.docker.io/busybox:1", "r.example.com/library/busybox:1"),
        ("quay.io:443/a/b/c:1.0-x", "r.example.com/a/b/c:1.0-x"),
        (f"registry.k8s.io/etcd@sha256:{'a' * 64}", f"r.example.com/etcd@sha256:{'a' * 64}"),
        *(
            (name, name)
            for name in ("r.example.com/a:1", "10.0.0.1:5000/a", "harbor.corp.test/a", "registry:5000/a")
        ),
    ],
)
def test_an_image_keeps_its_path_in_the_mirror(name, mirrored):
    assert Sources(registry=Registry("r.example.com"), inside=["corp.test"]).image(name) == mirrored


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab1./:@-_ A", max_size=16))
def test_any_text_is_an_image_that_reads_back_the_same_or_a_clear_error(text):
    try:
        image = Image.parse(text)
    except Failure:
        return
    assert Image.parse(str(image)) == image
    assert images_in_list(f" {text} # why\r\n\r\n") == images_in_yaml(f"  - image: '{text}'\r\n") == [image]
