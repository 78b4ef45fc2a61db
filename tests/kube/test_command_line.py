"""Reading a `pulumi` command line."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.kube.resources.command_line import CommandLine
from metalfleet.kube.resources.engine import option_variables
from metalfleet.kube.resources.state import record


def resource(name, *needs, **fields):
    return record({"urn": urn(name), "type": "t", "dependencies": [*map(urn, needs)], **fields}, {})


def urn(name):
    return f"urn:pulumi:s::p::a:b:C::{name}"


STATE = [resource("base"), resource("kept", "base", protect=True), resource("top", "kept"), resource("apart")]


@pytest.mark.parametrize(
    ("line", "verb", "stack"),
    [
        ("destroy --yes", "destroy", None),
        ("-C up down -ys prod", "destroy", "prod"),
        ("up -m destroy --stack=org/p/prod -r=true", "up", "org/p/prod"),
        ("-s destroy pre --color never", "up", "destroy"),
        ("refresh -sprod", "refresh", "prod"),
        ("import a:b:C name id", "", None),
    ],
)
def test_the_verb_and_the_stack(line, verb, stack):
    command = CommandLine.parse(line.split())
    assert (command.verb, command.stack) == (verb, stack)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("", "base kept top apart"),
        (f"-t {urn('apart')} --target **::top", "top apart"),
        ("--target=**::kept --target-dependents", "kept top"),
        ("--target=**::kept --target-dependents=false", "kept"),
        ("--target=urn:*::kept", ""),
        ("--exclude-protected", "top apart"),
        ("--exclude **::kept --exclude-dependents", "apart"),
    ],
)
def test_what_the_flags_leave_open_to_deletion(flags, names):
    assert [
        each.name for each in CommandLine.parse(["destroy", *flags.split()]).may_delete(STATE)
    ] == names.split()


@settings(derandomize=True, max_examples=100)
@given(
    st.text(min_size=1), st.sampled_from(["-m", "--message", "-c", "--config-file", "--policy-pack", "-p"])
)
def test_no_value_of_another_flag_changes_the_command(value, flag):
    command = CommandLine.parse(["up", f"{flag}={value}", "--stack", "prod"])
    assert (command.verb, command.stack, command.targets) == ("up", "prod", ())


def test_a_variable_stands_for_a_flag_that_is_not_given():
    variables = {
        "PULUMI_OPTION_STACK": "prod",
        "PULUMI_OPTION_REPLACE": "**::a,**::b",
        "PULUMI_OPTION_TARGET": "**::kept",
        "PULUMI_OPTION_TARGET_DEPENDENTS": "1",
    }
    command = CommandLine.parse(["up"], variables)
    assert command.stack == "prod"
    assert command.replaces_urn(urn("b"))
    assert [each.name for each in command.may_delete(STATE)] == ["kept", "top"]

    command = CommandLine.parse(["up", "-s", "dev", "-t", "**::base", "--target-dependents=false"], variables)
    assert command.stack == "dev"
    assert [each.name for each in command.may_delete(STATE)] == ["base"]


@pytest.mark.parametrize(("version", "obeyed"), [("3.125.0", False), ("v3.215.0", True)])
def test_variables_count_only_where_pulumi_reads_them(tmp_path, monkeypatch, version, obeyed):
    program = tmp_path / "pulumi"
    program.write_text(f"#!/bin/sh\necho {version}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PULUMI_OPTION_TARGET", "**::top")
    assert option_variables(str(program)) == ({"PULUMI_OPTION_TARGET": "**::top"} if obeyed else {})
