"""Every destructive or disruptive edit that a component lists is in the review, and a harmless one is not."""

from functools import partial

import pytest
from pydantic import SecretStr

from metalfleet.automation import Stack
from metalfleet.base.consequence import Level
from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.components.cluster_api.kinds import CAPI_PROVIDER
from metalfleet.kube.objects import merge
from metalfleet.review.markdown import markdown
from metalfleet.review.model import Field
from metalfleet.review.revisions import compare
from metalfleet.stacks.component_config import COMPONENTS
from support import bare_metal
from support.project import write_stack_file
from support.rancher import eventually, run_rancher
from support.reviews import all_edits, assert_found
from support.settings import on

EDITS = all_edits()
ROWS = [pytest.param(*row[1:], id=f"{module}: {row[0]}") for module, rows in EDITS.items() for row in rows]


def flavours(config):
    return [name for name in ("mgmt", "harvester") if name == "mgmt" or f"'{name}'" in str(config)]


def offline(config):
    return {"clusters": {name: {"kubeconfig": name} for name in flavours(config)}, **config}


def with_files(config, folder):
    """Spokes' kubeconfigs as files. What follows from an encrypted one cannot be known; see test_revisions."""
    spokes = []
    for spoke in config.get("ocmFleet", {}).get("spokes", ()):
        (folder / spoke["name"]).write_text(spoke["kubeconfig"].get_secret_value())
        spokes.append(spoke | {"kubeconfig": spoke["name"]})
    return merge(config, {"ocmFleet": {"spokes": spokes}}) if spokes else config


def test_every_component_lists_its_edits():
    assert {key for rows in EDITS.values() for _, before, *_ in rows for key in before} >= set(COMPONENTS)


@pytest.mark.parametrize(("before", "after", "level", "phrase"), ROWS)
def test_the_edit_is_found_between_revisions(repository, before, after, level, phrase):
    repository.commit(offline(with_files(before, repository.folder)))
    repository.write(offline(with_files(after, repository.folder)))
    review = compare(repository.file, "HEAD")
    assert_found(review, level, phrase)
    assert "s3cret" not in review.as_json()
    assert "token-of" not in review.as_json()


@pytest.mark.parametrize("module", EDITS)
def test_no_edit_is_no_change_between_revisions(repository, module):
    repository.commit(offline(EDITS[module][0][1]))
    assert not compare(repository.file, "HEAD").changed


def harmless(config):
    first, *rest = config["bareMetal"]["hosts"]
    edited = merge(first, {"labels": {"rack": "r2"}, "bmc": {"password": SecretStr("s3cret-rotated")}})
    return merge(config, {"bareMetal": {"hosts": [edited, *rest]}})


def assert_harmless(review):
    [notice] = review.consequences
    assert (notice.level, "with no power action" in notice.effect) == (Level.NOTICE, True)
    [change] = [change for change in review.changes if change.kind == "BareMetalHost"]
    assert change.fields == (
        Field("metadata.labels.rack", None, "r2"),
        Field("its secrets", "[secret]", "[a new secret]"),
    )
    assert "s3cret" not in review.as_json() + markdown(review)


def test_a_harmless_edit_raises_nothing_between_revisions(repository):
    before = bare_metal.EDITS[0][1]
    repository.commit(before)
    repository.write(harmless(before))
    assert_harmless(compare(repository.file, "HEAD"))


class Applied:
    """A stack that the real engine has brought up."""

    def __init__(self, sandbox, clusters, folder, config):
        self.where, self.file = on(sandbox, **clusters), folder / f"Pulumi.{folder.name}.yaml"
        write_stack_file(self.file, self.where | config)
        self.stack = Stack.from_file(self.file, env=sandbox.environment())
        if config.keys() & COMPONENTS.keys():
            self.stack.up(stop_at=Level.REFUSED)

    def preview(self, config):
        write_stack_file(self.file, self.where | config)
        # An edit that leaves no component is previewed as a `destroy`.
        return self.stack.preview(destroy=not config.keys() & COMPONENTS.keys())


@pytest.fixture(scope="module")
def metal(sandbox, cluster, tmp_path_factory):
    return Applied(sandbox, {"mgmt": cluster}, tmp_path_factory.mktemp("edits"), bare_metal.EDITS[0][1])


def test_every_edit_to_bare_metal_is_found_in_a_real_preview_as_between_revisions(metal, repository):
    """Each row edits a host or a setting of its own, so one preview holds them all."""
    before = bare_metal.EDITS[0][1]["bareMetal"]
    original = {host["name"]: host for host in before["hosts"]}
    hosts, settings, subjects = dict(original), dict(before), []
    for _, _, after, _, _ in bare_metal.EDITS:
        now = {host["name"]: host for host in after["bareMetal"]["hosts"]}
        edited = {name: host for name, host in now.items() if host != original.get(name)}
        gone = original.keys() - now.keys()
        assert all(hosts.get(name) == original.get(name) for name in (*edited, *gone))
        hosts = {name: host for name, host in (hosts | edited).items() if name not in gone}
        settings = merge(settings, after["bareMetal"])
        subjects.append(next(iter([*edited, *gone]), None))
    after = {"bareMetal": settings | {"hosts": list(hosts.values())}}

    review = metal.preview(after)
    for (*_, level, phrase), subject in zip(bare_metal.EDITS, subjects, strict=True):
        assert_found(review, level, phrase, subject)
    assert "bare-metal (changed)" in review.graph
    repository.commit({"bareMetal": before})
    repository.write(after)
    assert compare(repository.file, "HEAD").fingerprint == review.fingerprint


def test_a_harmless_edit_raises_nothing_in_a_real_preview(metal):
    assert_harmless(metal.preview(harmless(bare_metal.EDITS[0][1])))


def test_a_real_preview_goes_on_past_a_refusal_and_finds_a_changed_release(metal):
    before = bare_metal.EDITS[0][1]["bareMetal"]
    hosts = [
        host | {"bootMACAddress": "52:54:00:ff:00:02"} if host["name"] == "board" else host
        for host in before["hosts"]
    ]
    release = {"values": {"podLabels": {"token": SecretStr("s3cret-value")}}}
    review = metal.preview({"bareMetal": before | {"hosts": hosts, "certManager": release}})
    assert_found(review, Level.REFUSED, "replacesMAC", "board")
    assert_found(review, Level.DISRUPTIVE, "may restart")
    assert "s3cret" not in review.as_json()


def test_another_cluster_is_refused_and_nothing_is_taken_for_removed(metal):
    clusters = merge(metal.where["clusters"], {"mgmt": {"uid": "of-another-cluster"}})
    review = metal.preview(bare_metal.EDITS[0][1] | {"clusters": clusters})
    assert_found(review, Level.REFUSED, "different cluster", "cluster mgmt")
    assert "remove" not in review.resources
    assert "ended the preview" in markdown(review)


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("module", [module for module in EDITS if module != "bare_metal"])
def test_each_edit_is_found_in_a_real_preview(module, sandbox, start_cluster, tmp_path_factory):
    tools.install([CLUSTERCTL] if module == "self_managed_rancher" else [])
    rows, missed = EDITS[module], []
    for before in {repr(row[1]): row[1] for row in rows}.values():
        peers = [row for row in rows if row[1] == before]
        has_turtles = "workloadCluster" in before
        clusters = {name: start_cluster("capi" if has_turtles else name) for name in flavours(peers)}
        if has_turtles or ("harvester" in clusters and "'manager': 'mgmt'" in str(before)):
            run_rancher(clusters["mgmt"])
        if has_turtles:
            eventually(partial(clusters["mgmt"].api.serves, CAPI_PROVIDER))
        applied = Applied(sandbox, clusters, tmp_path_factory.mktemp("edits"), before)
        if before.keys() & COMPONENTS.keys():
            status = applied.stack.status()
            assert (status.healthy, status.drifted) == (True, False), status.as_json()
            assert not applied.preview(before).changed
        for title, _, after, level, phrase in peers:
            try:
                review = applied.preview(after)
                assert_found(review, level, phrase)
                assert not review.at_least(Level.REFUSED)
            except AssertionError as error:
                missed.append(f"{title}: {error}")
    assert not missed, "\n".join(missed)
