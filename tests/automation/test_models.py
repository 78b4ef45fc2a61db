import re
import subprocess
import threading
import time

import pytest
from pydantic import SecretStr
from pydantic.alias_generators import to_snake

from metalfleet.automation import (
    CancelledError,
    ClusterArgs,
    Environment,
    Failure,
    InvalidEnvironmentError,
    Level,
    NoSuchStackError,
    RefusedError,
    RunFailedError,
    Stack,
    component,
    run_all,
)
from metalfleet.cli.main import main
from metalfleet.components import BareMetalOperatorArgs
from metalfleet.stacks import settings_file
from support.bare_metal import IMAGED, PASSWORD, fleet, host
from support.examples import EXAMPLES
from support.project import write_stack_file
from support.settings import ROOT


def environment(base, *hosts, kubeconfig="mgmt.kubeconfig", bundle=None, **settings):
    metal = {key: value for key, value in fleet(*hosts, **settings).items() if key != "cluster"}
    entry = component(BareMetalOperatorArgs.model_validate(metal), name="metal")
    return Environment([entry], {"mgmt": ClusterArgs(kubeconfig=kubeconfig)}, bundle, base)


def through_its_args(entry):
    kind = next(base for base in type(entry).__bases__ if base.__name__.endswith("Args"))
    wiring = {name: getattr(entry, name) for name in entry.model_fields_set - {*kind.model_fields}}
    data = {key: value for key, value in entry.to_data().items() if to_snake(key) not in wiring}
    return component(kind.from_data(data), **wiring)


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_every_example_can_be_built_from_models(file):
    entries = Environment.from_file(file).components
    assert tuple(map(through_its_args, entries)) == entries


def test_a_component_keeps_its_hosts_as_they_are_and_the_notes_on_their_file(tmp_path):
    file = tmp_path / "hosts.csv"
    file.write_text("name,bmc,mac,price\nn1,redfish-virtualmedia://bmc.example.com,52:54:00:00:00:01,9\n")
    defaults = fleet()["hostDefaults"] | IMAGED
    args = BareMetalOperatorArgs(hosts=file, host_defaults=defaults, host_overrides={"n1": {"image": None}})
    file.unlink()
    entry = component(args, name="metal")
    assert (entry.hosts, entry.hosts[0].image, entry.notes) == (
        args.hosts,
        None,
        ("Columns left out: price",),
    )


@pytest.mark.parametrize(
    ("wiring", "mistake"),
    [
        ({"clustre": "mgmt"}, "clustre: unknown key; did you mean cluster?"),
        ({"name": "Metal"}, "name: 'Metal' is not a valid name"),
        ({"hosts": "hosts.csv"}, "hosts: belongs in BareMetalOperatorArgs"),
    ],
)
def test_wrong_wiring_is_named(wiring, mistake):
    with pytest.raises(InvalidEnvironmentError, match=re.escape(mistake)):
        component(BareMetalOperatorArgs(), **wiring)


def test_secrets_that_are_still_encrypted_are_never_taken_for_passwords():
    with pytest.raises(Failure, match="still encrypted"):
        Stack.from_environment("dev", Environment.from_file(ROOT / "Pulumi.dev.yaml"))


def test_a_large_fleet_with_secrets_reaches_the_program_and_no_file_in_clear(sandbox, cluster, tmp_path):
    hosts = [host(bmc={"password": SecretStr(f"{PASSWORD}-{number}")}) for number in range(1000)]
    values = {"values": {"token": SecretStr(PASSWORD)}}
    inline = SecretStr(cluster.kubeconfig.read_text())
    large = environment(tmp_path, *hosts, kubeconfig=inline, bundle=str(sandbox.bundle), certManager=values)
    review = Stack.from_environment("large", large, env=sandbox.environment()).preview()
    assert len(review.at_least(Level.DISRUPTIVE)) == 1000
    assert "1000 hosts" in review.graph
    assert settings_file.location(tmp_path, "large").stat().st_size > 128 * 1024
    for text in (review.as_json(), *(file.read_text() for file in tmp_path.iterdir() if file.is_file())):
        assert PASSWORD not in text
        assert "client-key-data" not in text


def test_a_stack_from_models_is_checked_without_its_passphrase_and_outlasts_a_rename(
    sandbox, cluster, tmp_path, capsys
):
    built = environment(tmp_path, host(), kubeconfig=cluster.kubeconfig, bundle=sandbox.bundle)
    variables = sandbox.environment()
    expected = Stack.from_environment("before", built, env=variables).preview()
    assert main(["check", str(tmp_path / "Pulumi.before.yaml")]) == 0
    assert "no mistakes in metal" in capsys.readouterr().out

    rename = ["pulumi", "stack", "rename", "--stack", "before", "after"]
    subprocess.run(rename, cwd=tmp_path, env=variables, check=True)
    renamed = Stack("after", tmp_path, env=variables)
    with pytest.raises(RunFailedError, match="give the old name's settings file this name"):
        renamed.preview()
    settings_file.location(tmp_path, "before").rename(settings_file.location(tmp_path, "after"))
    review = renamed.preview()
    assert (review.consequences, review.graph) == (expected.consequences, expected.graph)


def test_a_stack_file_that_somebody_wrote_is_not_overwritten(sandbox, tmp_path):
    write_stack_file(tmp_path / "Pulumi.prod.yaml", {"bareMetal": fleet(host())})
    with pytest.raises(Failure, match="has settings of its own"):
        Stack.from_environment("prod", environment(tmp_path), env=sandbox.environment()).up()


def test_errors_are_typed_and_name_the_cause(new_stack, sandbox):
    stack = new_stack(
        {"clusters": {"mgmt": {"kubeconfig": "absent"}}, "bareMetal": fleet(), "bundle": str(sandbox.bundle)}
    )
    with pytest.raises(NoSuchStackError):
        stack.status()
    with pytest.raises(RunFailedError, match="cannot read the kubeconfig absent"):
        stack.preview()


PROTECTING = """
import os, pulumi
for name in os.environ["KEEP"].split():
    pulumi.ComponentResource("test:index:Thing", name, None, pulumi.ResourceOptions(protect=True))
pulumi.export("login", {"password": pulumi.Output.secret("s3cret")})
"""


def test_every_protected_removal_is_refused_although_pulumi_stops_at_the_first(new_project, sandbox):
    project = new_project(program=PROTECTING)
    full, bare = (
        Stack(project.stack, project.folder, env=sandbox.environment() | {"KEEP": keep})
        for keep in ("a b", "")
    )
    assert full.up().outputs == {"login": {"password": SecretStr("s3cret")}}
    for operation in (bare.up, full.destroy):
        with pytest.raises(RefusedError) as refused:
            operation()
        assert [each.subject for each in refused.value.consequences] == ["a", "b"]


def test_many_stacks_run_within_the_bound_and_one_failure_stops_no_other():
    running, most, together = set(), [], threading.Barrier(2, timeout=60)

    def operation(stack):
        running.add(stack.name)
        together.wait()
        time.sleep(0.01)
        most.append(len(running))
        running.remove(stack.name)
        if stack.name == "s1":
            raise Failure("broken")
        return stack.name

    outcomes = run_all([Stack(f"s{number}") for number in range(6)], operation, limit=2)
    assert [each.result for each in outcomes] == ["s0", None, "s2", "s3", "s4", "s5"]
    assert str(outcomes[1].error) == "broken"
    assert max(most) == 2


def test_no_stack_starts_after_cancellation():
    cancel = threading.Event()
    first, second = run_all([Stack("a"), Stack("b")], lambda stack: cancel.set(), limit=1, cancel=cancel)
    assert first.error is None
    assert isinstance(second.error, CancelledError)
