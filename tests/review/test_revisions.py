import json
import select
import socket

import pytest
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.cli.main import main
from metalfleet.kube.client.kubeconfig import single
from metalfleet.review.markdown import markdown
from metalfleet.review.model import Field
from metalfleet.review.revisions import compare
from support import ocm_fleet, rancher_vcluster
from support.bare_metal import IMAGED, fleet, host
from support.reviews import assert_found

A, B = host("a"), host("b")
HEADER = "name,bootMACAddress,bmc.address,bmc.password,cleaning\n"
PRIVATE = "private-token-4711"


def row(number, password="in-the-file", cleaning="false"):
    mac = f"52:54:00:01:{number // 256:02x}:{number % 256:02x}"
    return f"n{number},{mac},redfish-virtualmedia://bmc{number}.example.com/redfish/v1/Systems/1,{password},{cleaning}\n"


def metal(*hosts, **settings):
    return {"bareMetal": fleet(*hosts) | settings}


@pytest.mark.parametrize(
    ("after", "flags", "status"),
    [
        (metal(A, B), [], 0),
        (metal(A, B | {"labels": {"rack": "r2"}}), ["--fail-on=notice"], 3),
        (metal(A, B | {"online": False}), ["--fail-on=destructive"], 3),
        (metal(A, B | {"online": False}), ["--fail-on=Disruptive"], 4),
        (metal(A, B, namespace="elsewhere"), [], 4),
        (metal(A, B | {"online": "sometimes"}), [], 1),
    ],
)
def test_the_exit_status_tells_the_outcomes_apart(repository, capsys, after, flags, status):
    repository.commit(metal(A, B))
    repository.write(after)
    assert main(["review", str(repository.file), "--base=HEAD", *flags]) == status
    text = capsys.readouterr().out
    assert text.startswith("<!-- metalfleet stack=prod reviewed=")
    assert ("the review failed" in text) == (status == 1)
    assert ("could not know" in text) == (status != 1)


def test_an_edit_to_the_inventory_is_found_and_its_password_is_not_shown(repository, capsys):
    inventory = repository.folder / "hosts.csv"
    inventory.write_text(HEADER + "".join(map(row, range(3))))
    repository.commit(metal(hosts="hosts.csv"))
    inventory.write_text(HEADER + row(0) + row(1, cleaning="true") + row(2, password="rotated-pw"))
    assert main(["review", str(repository.file), "--base=HEAD", "--json"]) == 3
    text = capsys.readouterr().out
    review = json.loads(text)
    assert [(each["level"], each["subject"]) for each in review["consequences"]] == [
        ("destructive", "n1"),
        ("notice", "n2"),
    ]
    assert {each["name"]: each["fields"] for each in review["changes"]} == {
        "n1": [{"path": "spec.automatedCleaningMode", "old": "disabled", "new": "metadata"}],
        "n2": [{"path": "its secrets", "old": "[secret]", "new": "[a new secret]"}],
    }
    assert "rotated-pw" not in text
    assert "in-the-file" not in text


def test_a_thousand_hosts_make_a_short_review(repository):
    (repository.folder / "hosts.csv").write_text(HEADER + "".join(row(n, cleaning="") for n in range(1000)))
    repository.commit(metal(hosts="hosts.csv"))
    repository.write({"bareMetal": fleet(hostDefaults={"cleaning": True}) | {"hosts": "hosts.csv"}})
    text = markdown(compare(repository.file, "HEAD"))
    assert "`n[0-999]`" in text
    assert len(text) < 3000


def test_a_changed_release_may_restart_and_keeps_its_secrets(repository):
    repository.commit(metal(A, certManager={"values": {"token": "was-plain", "replicaCount": 1}}))
    repository.write(metal(A, certManager={"values": {"token": SecretStr("was-plain"), "replicaCount": 2}}))
    review = compare(repository.file, "HEAD")
    assert_found(review, Level.DISRUPTIVE, "may restart", "Helm release cert-manager/cert-manager")
    [release] = [change for change in review.changes if change.kind == "Helm release"]
    assert Field("values.replicaCount", 1, 2) in release.fields
    assert "was-plain" not in review.as_json()
    assert "v1:" not in review.as_json()


def test_naming_the_only_instance_of_a_component_enrols_nothing_again(repository):
    repository.commit(metal(A | {"cleaning": True}))
    repository.write({"bareMetal": [fleet(A | {"cleaning": True}, name="east")]})
    assert compare(repository.file, "HEAD").consequences == ()


def test_a_new_stack_and_a_deleted_one_are_compared_with_nothing(repository):
    empty, full = repository.commit(), repository.commit(metal(A | IMAGED | {"onRemove": "deprovision"}))
    assert_found(compare(repository.file, empty, full), Level.DISRUPTIVE, "rebooted", "a")
    removal = compare(repository.file, full, empty)
    assert_found(removal, Level.DESTRUCTIVE, "deprovisioned", "a")
    assert "bare-metal (removed)" in removal.graph


def test_an_edit_to_a_manifest_that_is_not_at_hand_still_shows(repository):
    repository.commit(metal(A) | {"bundle": "absent"})
    repository.write(metal(A, operator={"image": "example.com/bmo:2"}) | {"bundle": "absent"})
    review = compare(repository.file, "HEAD")
    assert "example.com/bmo:2" in markdown(review)
    assert any("not at hand" in note for note in review.unknown)


def test_an_inventory_that_becomes_a_list_of_files_is_not_said_to_be_unset(repository):
    for number in (1, 2):
        (repository.folder / f"rack{number}.csv").write_text(HEADER + row(number))
    repository.commit(metal(hosts="rack1.csv") | {"bundle": "absent"})
    repository.write(metal(hosts=["rack1.csv", "rack2.csv"]) | {"bundle": "absent"})
    text = markdown(compare(repository.file, "HEAD"))
    assert "BareMetalHost `n2`: added" in text
    assert "unset" not in text


def test_an_edit_beside_an_encrypted_kubeconfig_shows_and_is_said_to_be_unjudged(repository):
    spoke = ocm_fleet.spoke("edge")
    repository.commit(ocm_fleet.fleet(spoke))
    repository.write(ocm_fleet.fleet(spoke | {"server": "https://192.0.2.7"}))
    review = compare(repository.file, "HEAD")
    assert "`spokes[edge]`: `server` unset → `https://192.0.2.7`" in markdown(review)
    assert any("content of an encrypted value" in note for note in review.unknown)


def test_a_password_that_the_stack_file_has_in_clear_is_not_shown(repository):
    repository.commit(
        {"bareMetal": fleet(A, hostDefaults={"bmc": {"password": "clear-one"}}), "bundle": "absent"}
    )
    repository.write(
        {"bareMetal": fleet(A, hostDefaults={"bmc": {"password": "clear-two"}}), "bundle": "absent"}
    )
    review = compare(repository.file, "HEAD")
    assert review.changed
    assert "clear-" not in review.as_json()


def test_the_other_revision_is_never_run_and_cannot_hide_a_file(repository, tmp_path):
    base = repository.commit(metal(A))
    (repository.folder / "__main__.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (repository.folder / ".gitattributes").write_text("*.yaml export-ignore\n")
    head = repository.commit(metal(A | {"cleaning": True}))
    assert compare(repository.file, base, head).worst is Level.DESTRUCTIVE
    assert not (tmp_path / "ran").exists()
    assert repository.git("status", "--porcelain") == ""


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize(
    "way", ["absolute", "upwards", "link", "linked folder", "ignored", "git", "stack file"]
)
def test_a_revision_cannot_have_a_file_outside_the_repository_read(repository, tmp_path, way, committed):
    base, folder, outside = repository.commit(metal(A)), repository.folder, tmp_path / "outside.csv"
    for file in (outside, folder / "ignored.csv", folder / ".git" / "hosts.csv"):
        file.write_text(f"name,bmc.address\n{PRIVATE},{PRIVATE}\n")
    (folder / ".gitignore").write_text("ignored.csv\n")
    (folder / "link.csv").symlink_to(outside)
    (folder / "out").symlink_to(tmp_path)
    paths = {
        "absolute": str(outside),
        "upwards": "../" * 12 + str(outside),
        "link": "link.csv",
        "linked folder": "out/outside.csv",
        "ignored": "ignored.csv",
        "git": ".git/hosts.csv",
    }
    if way in paths:
        repository.write(metal(hosts=paths[way]))
    else:
        outside.write_text(f"config:\n  metalfleet:{PRIVATE}: 1\n")
        repository.file.unlink()
        repository.file.symlink_to(outside)
    with pytest.raises(Failure, match="cannot read") as failure:
        compare(repository.file, base, repository.commit() if committed else None)
    assert PRIVATE not in str(failure.value)
    assert PRIVATE in outside.read_text()


def test_a_revision_cannot_have_a_folder_outside_the_repository_listed(repository, tmp_path):
    (tmp_path / "spokes").mkdir()
    (tmp_path / "spokes" / f"{PRIVATE}.kubeconfig").touch()
    repository.commit(
        {
            "ocmFleet": {
                "hub": {"apiServer": "https://hub.example.com"},
                "spokesFrom": str(tmp_path / "spokes"),
            }
        }
    )
    with pytest.raises(Failure, match="outside the repository") as failure:
        compare(repository.file, "HEAD")
    assert PRIVATE not in str(failure.value)


def test_no_cluster_is_asked_and_no_login_program_is_run(repository, tmp_path):
    login = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "touch",
        "args": [str(tmp_path / "ran")],
    }
    with socket.create_server(("127.0.0.1", 0)) as server:
        text = json.dumps(single({"server": f"https://127.0.0.1:{server.getsockname()[1]}"}, {"exec": login}))
        repository.commit(
            {"clusters": {"mgmt": {"kubeconfig": text}}, "rancherVcluster": rancher_vcluster.settings()}
        )
        assert not compare(repository.file, "HEAD").changed
        assert select.select([server], [], [], 0)[0] == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("revision", ["no-such-branch", "--output=x"])
def test_an_unknown_revision_is_named(repository, revision):
    repository.commit(metal(A))
    with pytest.raises(Failure, match=f"git knows no revision {revision}"):
        compare(repository.file, revision)


def test_a_rename_is_refused_unless_it_says_so(repository):
    repository.commit(metal(A, name="east"))
    repository.write(metal(A, name="west"))
    assert_found(compare(repository.file, "HEAD"), Level.REFUSED, "set `renamedFrom: east`")
    repository.write(metal(A, name="west", renamedFrom="east"))
    assert not compare(repository.file, "HEAD").consequences
