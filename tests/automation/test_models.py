import threading
import time
from dataclasses import replace

import pytest
from pydantic import SecretStr

from metalfleet.automation import (
    CancelledError,
    ClusterArgs,
    Environment,
    Failure,
    Level,
    NoSuchStackError,
    RefusedError,
    RunFailedError,
    Stack,
    component,
    run_all,
)
from metalfleet.components import BareMetalOperatorArgs
from metalfleet.stacks import settings_file
from metalfleet.stacks.rendering import render
from support.bare_metal import HINTS, IMAGE, PASSWORD, fleet, host
from support.project import write_stack_file
from support.settings import ROOT


def environment(base, *hosts, kubeconfig="mgmt.kubeconfig", bundle=None, **settings):
    metal = {key: value for key, value in fleet(*hosts, **settings).items() if key != "cluster"}
    entry = component(BareMetalOperatorArgs.model_validate(metal), name="metal")
    return Environment([entry], {"mgmt": ClusterArgs(kubeconfig=kubeconfig)}, bundle, base)


def round_trip(original, folder):
    key, file = settings_file.new_key(), settings_file.location(folder, "prod")
    settings_file.write(file, key, settings_file.serialize(original))
    return settings_file.read(file, key)


def through_its_args(entry):
    kind = next(base for base in type(entry).__bases__ if base.__name__.endswith("Args"))
    args = kind.model_construct(
        entry.model_fields_set & {*kind.model_fields},
        **{name: getattr(entry, name) for name in kind.model_fields},
    )
    return component(
        args, **{name: getattr(entry, name) for name in entry.model_fields_set - {*kind.model_fields}}
    )


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.stem)
def test_the_models_of_every_example_declare_the_same_after_a_round_trip(file, tmp_path, monkeypatch):
    original = Environment.from_file(file)
    # An example's secrets are placeholders, which stay unreadable on the way back.
    monkeypatch.setattr("metalfleet.stacks.settings_file.Ciphertext", type("Nothing", (), {}))
    rebuilt = replace(original, components=[through_its_args(entry) for entry in original.components])
    assert sorted(render(round_trip(rebuilt, tmp_path))) == sorted(render(original))


def test_a_default_that_a_host_dropped_does_not_come_back(tmp_path):
    defaults = {"image": IMAGE, "rootDeviceHints": HINTS, "cleaning": True}
    original = environment(tmp_path, host(), host(image=None, cleaning=None), hostDefaults=defaults)
    imaged, spared = round_trip(original, tmp_path).components[0].hosts
    assert (imaged.cleaning, spared.cleaning, spared.image) == (True, False, None)


def test_settings_that_were_written_with_another_key_are_refused(tmp_path):
    file = settings_file.location(tmp_path, "prod")
    settings_file.write(file, settings_file.new_key(), settings_file.serialize(environment(tmp_path)))
    with pytest.raises(Failure, match="run the code that builds the stack again"):
        settings_file.read(file, settings_file.new_key())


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
