"""Making, checking, unpacking and using a bundle, against a web server and a registry on loopback."""

import io
import json
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts, tools
from metalfleet.catalog.bundle import INDEX, Bundle
from metalfleet.catalog.programs import KUBERNETES_PROVIDER
from metalfleet.sandbox.bundle import archive
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.mock_run import run_with_mocks
from support.air_gap import Web, command, machine, mirror, registry, stack_file, stock
from support.bare_metal import fleet, host
from support.settings import environment

CONFIG = {**mirror(), "bareMetal": fleet(host())}
AGENT = "tarballs.opendev.org/openstack/ironic-python-agent/dib/ipa-centos9-master.tar.gz"
CHART, MANIFEST = artifacts.CERT_MANAGER.bundle_path, artifacts.BARE_METAL_OPERATOR.bundle_path


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    with Web() as web, registry() as images, machine(folder / "cache"):
        file, route = stack_file(folder, CONFIG), [f"--files-from={web.url}", f"--images-from={images}"]
        stock(web, images, file, folder / "scratch")
        assert command("bundle", "create", file, *route) == 0
        yield SimpleNamespace(web=web, route=route, made=folder / "bundle")


@pytest.fixture
def file(upstream, tmp_path):
    """A stack file with its own copy of the bundle."""
    shutil.copytree(upstream.made, tmp_path / "bundle")
    upstream.web.requests.clear()
    return stack_file(tmp_path, CONFIG)


def up(file, config=CONFIG):
    return run_with_mocks(StackBuilder(environment(config, file.parent)).build)


def test_the_list_names_all_that_the_bundle_holds(file, capsys):
    assert command("bundle", "list", file, "--json") == 0
    rows, bundle = json.loads(capsys.readouterr().out), Bundle(file.parent / "bundle")
    assert {row["kind"] for row in rows} == {"chart", "manifest", "program", "plugin", "image", "boot-file"}
    images = {row["name"]: row["source"] for row in rows if row["kind"] == "image"}
    assert images.keys() == bundle.images.keys()
    assert images[f"quay.io/metal3-io/baremetal-operator:{artifacts.BARE_METAL_OPERATOR.version}"] == MANIFEST
    assert "quay.io/metal3-io/ironic:release-35.0" in images
    assert {each["source"] for each in bundle.files.values()} - {"registry"} <= {
        row["source"] for row in rows
    }


def test_the_list_downloads_nothing_unless_asked_and_needs_no_mirror(upstream, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("METALFLEET_CACHE", str(tmp_path / "cache"))
    file = stack_file(tmp_path, {"bareMetal": CONFIG["bareMetal"]})
    assert command("bundle", "list", file) == 0
    out, err = capsys.readouterr()
    assert AGENT in out
    assert "metal3-io/baremetal-operator:" not in out
    assert f"More images are named in {MANIFEST}" in err
    assert command("bundle", "list", file, "--fetch", *upstream.route) == 0
    assert "metal3-io/baremetal-operator:" in capsys.readouterr().out


def test_verify_finds_every_missing_and_altered_file_and_create_repairs_only_those(upstream, file, capsys):
    bundle = Bundle(file.parent / "bundle")
    blob = next(iter(bundle.images.values()))["files"][0]
    bundle.path(f"files/{AGENT}").unlink()
    for name in (MANIFEST, blob):
        bundle.path(name).write_bytes(bundle.path(name).read_bytes()[::-1])
    assert command("bundle", "verify", bundle.folder) == command("bundle", "load", file) == 1
    said = capsys.readouterr().err
    for fault in (f"files/{AGENT} is missing", f"{MANIFEST} was altered", f"{blob} was altered"):
        assert fault in said
    assert command("bundle", "create", file, *upstream.route) == command("bundle", "verify", file) == 0
    asked = {path.rpartition("/")[2] for path, _ in upstream.web.requests if "conda" not in path}
    assert asked == {"baremetal-operator.yaml", "ipa-centos9-master.tar.gz"}


@pytest.mark.parametrize("name", [CHART, MANIFEST, f"files/{AGENT}"])
def test_up_refuses_a_file_that_was_altered_or_is_missing(file, name):
    target = file.parent / "bundle" / name
    target.write_bytes(target.read_bytes() + b"\n")
    with pytest.raises(Failure, match=f"{name} was altered"):
        up(file)
    target.unlink()
    with pytest.raises(Failure, match=f"{name} is missing"):
        up(file)


def test_a_bundle_made_for_other_settings_or_with_no_checksums_is_refused(file, capsys):
    up(file)
    newer = {**CONFIG, "bareMetal": fleet(host(), ironic={"version": "37.0"})}
    with pytest.raises(Failure, match=r"has no image quay\.io/metal3-io/ironic:release-37\.0"):
        up(file, newer)
    assert command("bundle", "verify", stack_file(file.parent, newer)) == 1
    assert "needs quay.io/metal3-io/ironic:release-37.0" in capsys.readouterr().err
    (file.parent / "bundle" / INDEX).write_text("[]")
    with pytest.raises(Failure, match="is damaged"):
        up(file)
    (file.parent / "bundle" / INDEX).unlink()
    with pytest.raises(Failure, match="cannot be used"):
        up(file)


def test_a_create_that_is_killed_passes_for_nothing_and_the_next_goes_on(upstream, tmp_path, capsys):
    file, reached, killed = stack_file(tmp_path, CONFIG), threading.Event(), threading.Event()
    upstream.web.faults[AGENT] = ["cut", lambda: reached.set() or (killed.wait(120) and 503)]
    program = [Path(sys.executable).with_name("metalfleet")]
    with subprocess.Popen([*program, "bundle", "create", file, *upstream.route]) as process:
        assert reached.wait(120)
        assert command("bundle", "create", file, *upstream.route) == 1
        process.send_signal(signal.SIGKILL)
    killed.set()
    assert "another `metalfleet bundle create`" in capsys.readouterr().err
    assert not (tmp_path / "bundle" / "files" / AGENT).exists()
    for words in (
        ("bundle", "verify", file),
        ("bundle", "load", file),
        ("tools", "--bundle", tmp_path / "bundle"),
    ):
        assert command(*words) == 1
        assert "it was never finished" in capsys.readouterr().err
    with pytest.raises(Failure, match="it was never finished"):
        up(file, {**CONFIG, "airGapped": False})
    upstream.web.requests.clear()
    assert command("bundle", "create", file, *upstream.route) == command("bundle", "verify", file) == 0
    assert dict(upstream.web.requests)[AGENT] == f"bytes={len(upstream.web.files[AGENT]) // 2}-"


def test_an_update_that_fails_names_what_is_missing_and_is_not_complete(upstream, file, capsys):
    newer = stack_file(file.parent, {**CONFIG, "bareMetal": fleet(host(), ironic={"version": "38.0"})})
    assert command("bundle", "create", newer, *upstream.route) == 1
    assert "ironic:release-38.0" in capsys.readouterr().err
    assert command("bundle", "verify", file.parent / "bundle") == 1


def test_create_leaves_a_folder_of_other_files_alone(upstream, file, capsys):
    assert command("bundle", "create", file, "--folder", file.parent, *upstream.route) == 1
    assert "holds files that are not a bundle's" in capsys.readouterr().err


def test_the_programs_and_plugins_install_with_no_network(upstream, file, monkeypatch):
    monkeypatch.setenv("METALFLEET_CACHE", str(file.parent / "cache"))
    monkeypatch.setenv("PULUMI_HOME", str(file.parent / "pulumi"))
    assert command("tools", "--bundle", file.parent / "bundle") == 0
    plugin = (
        file.parent
        / f"pulumi/plugins/resource-kubernetes-{KUBERNETES_PROVIDER.version}/{KUBERNETES_PROVIDER.name}"
    )
    for program in (plugin, *(tools.bin_folder() / name for name in ("pulumi", "helm", "crane"))):
        assert subprocess.check_output([program], text=True) == f"stand-in for {program.name}\n"
    beside = (tools.bin_folder() / "pulumi").resolve().parent
    assert sorted(each.name for each in beside.iterdir()) == ["pulumi", "pulumi-language-python"]
    assert upstream.web.requests == []


def test_a_plugins_archive_cannot_write_outside(file, monkeypatch, capsys):
    monkeypatch.setenv("METALFLEET_CACHE", str(file.parent / "cache"))
    monkeypatch.setenv("PULUMI_HOME", str(file.parent / "pulumi"))
    bundle, victim = Bundle(file.parent / "bundle"), file.parent / "victim"
    bundle.path(KUBERNETES_PROVIDER.bundle_path).write_bytes(
        archive({str(victim): "x", f"../{KUBERNETES_PROVIDER.name}": "x"})
    )
    bundle.record(KUBERNETES_PROVIDER.bundle_path, "test")
    bundle.save(finished=True)
    assert command("tools", "--bundle", bundle.folder) == 1
    assert "holds no file pulumi-resource-kubernetes" in capsys.readouterr().err
    assert not victim.exists()
    assert not list((file.parent / "cache").rglob(KUBERNETES_PROVIDER.name))


def test_a_tar_file_of_a_bundle_unpacks_only_if_it_is_whole(file, tmp_path):
    with tarfile.open(tmp_path / "whole.tar", "w") as tar:
        tar.add(tmp_path / "bundle", "bundle")
    (tmp_path / "cut.tar").write_bytes((tmp_path / "whole.tar").read_bytes()[:100_000])
    assert command("bundle", "unpack", tmp_path / "cut.tar", tmp_path / "site") == 1
    assert not list(tmp_path.glob("*site"))
    assert command("bundle", "unpack", tmp_path / "whole.tar", tmp_path / "site") == 0
    assert command("bundle", "verify", file, "--folder", tmp_path / "site") == 0


@pytest.mark.parametrize("sort", ["parent", "absolute", "symbolic link", "hard link"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, sort, capsys):
    victim = tmp_path / "victim"
    victim.write_text("safe")
    entry = tarfile.TarInfo({"parent": "../../victim", "absolute": str(victim)}.get(sort, "link"))
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        if "link" in sort:
            link = tarfile.TarInfo("link")
            link.type, link.linkname = tarfile.SYMTYPE if "symbolic" in sort else tarfile.LNKTYPE, str(victim)
            tar.addfile(link)
        entry.size = 4
        tar.addfile(entry, io.BytesIO(b"lost"))
    assert command("bundle", "unpack", tmp_path / "bad.tar", tmp_path / "site") == 1
    assert ("is a link" if "link" in sort else "leads out of the bundle") in capsys.readouterr().err
    assert victim.read_text() == "safe"
    assert {each.name for each in tmp_path.iterdir()} == {"victim", "bad.tar"}


def test_an_index_cannot_make_create_delete_outside_the_folder(upstream, file, capsys):
    index = json.loads((file.parent / "bundle" / INDEX).read_text())
    index["files"][f"../{file.name}"] = {"sha256": "0" * 64, "source": ""}
    (file.parent / "bundle" / INDEX).write_text(json.dumps(index))
    assert command("bundle", "create", file, *upstream.route) == 1
    assert "leads out of the bundle" in capsys.readouterr().err
    assert file.exists()
