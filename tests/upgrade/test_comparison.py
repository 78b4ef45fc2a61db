"""The upgrade tests can fail."""

import pytest

from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, SECRET
from metalfleet.sandbox.system import deployment
from support import snapshots
from support.released import check_out
from support.upgrade import harmful_steps


def test_each_sort_of_harm_is_noticed_and_a_change_that_the_review_names_is_none(start_cluster):
    cluster = start_cluster(simulate=False)
    api = cluster.api
    api.apply(deployment("web", "default", "web:1"))
    for name in ("named", "silent", "remade", "dropped"):
        api.apply(CONFIG_MAP.new(name, "default", data={"a": "1"}))
    before = snapshots.settled([cluster])

    api.patch(DEPLOYMENT.ref("web", "default"), {"spec": {"template": {"metadata": {"labels": {"a": "2"}}}}})
    for name in ("remade", "dropped"):
        api.delete(CONFIG_MAP.ref(name, "default"))
    for name in ("named", "silent", "remade"):
        api.apply(CONFIG_MAP.new(name, "default", data={"a": "2"}))
    api.apply(SECRET.new("sh.helm.release.v1.web.v2", "default"))
    cluster.record("node1", "wiped")

    subjects = ("ConfigMap default/named", "web", "remade", "dropped", "silently")
    review = {"consequences": [{"subject": each} for each in subjects]}
    found = snapshots.harm(before, snapshots.take([cluster]), review)
    assert sorted(line.replace(cluster.name, "it") for line in found) == [
        "a Helm revision: Secret default/sh.helm.release.v1.web.v2 on it was created",
        "lost: ConfigMap default/dropped on it was deleted",
        "lost: ConfigMap default/remade on it was replaced",
        "not in the review: ConfigMap default/silent on it was changed data.a",
        "on it: node1 wiped",
        "restarted or rebuilt: Deployment default/web on it was changed metadata.generation spec.template.metadata.labels.a",
    ]


@pytest.mark.parametrize(
    ("op", "type_", "harmful"),
    [
        ("update", "pulumi-python:dynamic/metalfleet:ObjectSet", False),
        ("replace", "pulumi-python:dynamic/metalfleet:ObjectSet", True),
        ("delete", "pulumi-python:dynamic/metalfleet:Hook", True),
        ("update", "kubernetes:helm.sh/v3:Release", True),
        ("create", "command:local:Command", True),
    ],
)
def test_only_steps_that_keep_books_pass(op, type_, harmful):
    assert list(harmful_steps([{"op": op, "type": type_, "urn": "it"}])) == [f"{op} it"] * harmful


def test_a_commit_that_is_missing_is_a_failure(tmp_path):
    with pytest.raises(pytest.fail.Exception, match="git fetch --unshallow"):
        check_out("0" * 40, tmp_path)
