"""`metalfleet:include` under `pulumi` and in reviews of revisions."""

import pytest
import yaml
from pydantic import SecretStr

from metalfleet.automation import Failure, Level, Stack, compare
from metalfleet.components.common.metal3 import HOST
from support.bare_metal import PASSWORD, fleet, host
from support.direct import DirectStack
from support.reviews import Repository, assert_found
from support.settings import on

A, B, C = host("a"), host("b"), host("c")
LOGIN = {"hostDefaults": {"bmc": {"password": SecretStr(PASSWORD)}}}
BASE = {"cluster": "mgmt", "hosts": [A, B], "hostDefaults": {"state": "new", "bmc": {"username": "metal"}}}


def share(file, **config):
    file.parent.mkdir(exist_ok=True)
    file.write_text(yaml.safe_dump({"config": {f"metalfleet:{key}": config[key] for key in config}}))


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "repository")
    share(repository.folder / "shared/base.yaml", bareMetal=BASE)
    share(repository.folder / "shared/more.yaml", bareMetal={"hosts": [C]})
    repository.commit({"include": ["shared/base.yaml", "shared/more.yaml"], "bareMetal": LOGIN})
    return repository


def test_a_review_reads_the_shared_files_of_each_revision(repository):
    share(repository.folder / "shared/more.yaml", bareMetal={"hosts": [C, {"name": "a", "cleaning": True}]})
    head = repository.commit()
    (repository.folder / "shared/more.yaml").unlink()
    assert_found(compare(repository.file, f"{head}~", head), Level.DESTRUCTIVE, "every disk is wiped")


@pytest.mark.parametrize("how", ["absolute", "link", "ignored"])
def test_a_review_includes_no_file_from_outside_the_repository(repository, tmp_path, how):
    outside = repository.folder / "private.yaml" if how == "ignored" else tmp_path / "private.yaml"
    outside.write_text("config: {metalfleet:private-4711: 1}")
    (repository.folder / ".gitignore").write_text("private.yaml")
    (repository.folder / "link.yaml").symlink_to(outside)
    repository.write(
        {"include": [{"absolute": str(outside), "link": "link.yaml", "ignored": "private.yaml"}[how]]}
    )
    with pytest.raises(Failure, match=r"outside the repository|there is no file") as raised:
        compare(repository.file, "HEAD")
    assert "4711" not in str(raised.value)


def test_a_review_refuses_a_lost_include_but_not_one_that_moved_or_was_dropped(repository):
    def review(include, **more):
        repository.write({"include": ["shared/base.yaml", *include], "bareMetal": LOGIN | more})
        return compare(repository.file, "HEAD")

    assert_found(review([]), Level.REFUSED, "would lose bareMetal.hosts.c", "shared/more.yaml")
    assert not review([], hosts=[C]).changed
    (repository.folder / "shared/more.yaml").rename(repository.folder / "moved.yaml")
    assert not review(["moved.yaml"]).changed
    dropped = review([{"dropped": "shared/more.yaml"}])
    assert dropped.changed
    assert "no longer included" not in str(dropped.consequences)


def test_pulumi_applies_the_layers_and_a_lost_include_removes_nothing(new_project, sandbox, cluster):
    where = on(sandbox, mgmt=cluster)
    DirectStack(sandbox).up({**where, "bareMetal": fleet()})
    project, own = new_project(), "password-of-b"
    metal = BASE | {"mode": "existing", "namespace": "layers", "hosts": [A, B, C]}
    base = project.folder / "shared/base.yaml"
    share(base, bareMetal=metal, ocmFleet={"cluster": "mgmt"})
    top = {**where, "include": ["shared/base.yaml"], "ocmFleet": None}
    project.configure({**top, "bareMetal": LOGIN | {"hosts": {"c": None}}})
    project.run("config", "set", "--secret", "--path", "metalfleet:bareMetal.hosts.b.bmc.password", own)
    said = project.up()
    assert "is in clear" not in said
    assert own not in said + project.state()
    assert own in project.run("stack", "export", "--show-secrets")

    def hosts():
        return sorted(each["metadata"]["name"] for each in cluster.api.list(HOST, "layers"))

    assert hosts() == ["a", "b"]
    stack = Stack(project.stack, project.folder, env=sandbox.environment())
    assert [each.name for each in stack.environment().components[0].hosts] == ["a", "b"]

    assert "shared/base.yaml: is no longer included, and the stack would lose bareMetal" in project.up(
        where, fails=True
    )
    base.unlink()
    assert "there is no file" in project.up(top, fails=True)
    assert hosts() == ["a", "b"]

    whole = fleet(
        A, B | {"bmc": B["bmc"] | {"password": SecretStr(own)}}, mode="existing", namespace="layers"
    )
    project.configure({**where, "bareMetal": whole})
    review = stack.preview()
    assert (review.consequences, review.changes) == ((), ())
