"""What only the real engine shows: `status`, a real review, and a rebuilt cluster under a state that is kept."""

import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import trustme

from metalfleet.components.rancher import agent, kinds
from metalfleet.kube.objects import merge
from metalfleet.sandbox.processes import free_port
from support.rancher import BACKUP, PASSWORD, SERVER, back_up
from support.settings import on

pytestmark = pytest.mark.long


def test_status_a_restore_in_place_and_one_onto_a_rebuilt_cluster(sandbox, start_cluster, new_project):
    home, edge, project = start_cluster(), start_cluster(), new_project()
    end = datetime.now(UTC) + timedelta(days=10)
    ending = trustme.CA().issue_cert("proxy", common_name="proxy", not_after=end).cert_chain_pems[0]
    server = {**SERVER, "port": free_port(), "replicas": 1, "additionalCa": ending.bytes().decode()}
    base = {
        "cluster": "home",
        "server": server | {"backup": BACKUP},
        "content": {"imports": ["edge"], "joinTimeoutSeconds": 30},
    }

    def config(*users, **backup):
        content = {"users": [{"username": name, "password": PASSWORD} for name in users]}
        edit = {"server": {"backup": backup}, "content": content}
        shutil.copy(home.kubeconfig, file := project.folder / "home.kubeconfig")
        clusters = merge(on(sandbox, edge=edge), {"clusters": {"home": {"kubeconfig": str(file)}}})
        return {**clusters, "rancher": merge(base, edit)}

    def metalfleet(*arguments):
        command = [Path(sys.executable).with_name("metalfleet"), *arguments, project.stack]
        done = subprocess.run(
            command, cwd=project.folder, env=sandbox.environment(), capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    def usernames():
        return {each["username"] for each in home.api.list(kinds.USER)}

    project.up(config("ada"))
    back_up(home)
    code, status = metalfleet("status")
    assert code == 0, status
    [file] = re.findall(r"last good backup: \d+ min old: (\S+)", status)
    assert re.search(rf"tls-ca-additional \(.*CN=proxy.*: certificate ending on {end:%Y-%m-%d}", status)
    assert f"ends on {end:%Y-%m-%d}" in metalfleet("check")[1]
    for secret in (BACKUP["encryptionKey"], BACKUP["s3"]["secretKey"]):
        assert secret.get_secret_value() not in project.state()

    project.up(config("ada", "bob"))
    home.api.apply(kinds.USER.new("u-mallory", username="mallory"))
    project.configure(config("ada", "bob", restore={"file": file}))
    review = metalfleet("review", "--json")[1]
    assert "u-mallory" in review
    assert f"ends on {end:%Y-%m-%d}" in review
    assert metalfleet("up")[0] != 0
    assert "mallory" in usernames()
    fingerprint = json.loads(review)["fingerprint"]
    code, said = metalfleet("up", "--reviewed", fingerprint)
    assert code == 0, said
    assert usernames() == {"admin", "ada", "bob"}
    assert project.changes() == []

    code, status = metalfleet("status")
    assert code == 0, status
    file = back_up(home)
    before = edge.api.get(agent.AGENT)["metadata"]["resourceVersion"]
    sandbox.remove(home.name)
    home = start_cluster()
    rebuilt = config("ada", "bob", restore={"file": file})
    [uid] = {*re.findall(r'uid: "([-\w]+)"', project.preview(rebuilt, fails=True))}
    rebuilt["clusters"]["home"]["uid"] = uid
    project.configure(rebuilt)
    project.run("up", "--yes", "--refresh")
    assert usernames() == {"admin", "ada", "bob"}
    assert edge.api.get(agent.AGENT)["metadata"]["resourceVersion"] == before
    assert project.changes() == []
    project.destroy()
