"""The settings file of a stack that is built from models, and the commands that read it."""

import hashlib
import json

import pytest

from metalfleet.base.errors import Failure
from metalfleet.cli.main import main
from metalfleet.stacks import settings_file, stack_file
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.settings_data import dump
from support.bare_metal import PASSWORD, fleet, host
from support.settings import environment

KEY = settings_file.new_key()
STACK_FILE = "config:\n  metalfleet:settingsKey:\n    secure: v1:abc\n"


@pytest.fixture
def original(tmp_path):
    return environment({"bareMetal": fleet(host("n1"))}, tmp_path)


@pytest.fixture
def stack(tmp_path):
    (tmp_path / "Pulumi.prod.yaml").write_text(STACK_FILE)
    return tmp_path / "Pulumi.prod.yaml"


@pytest.fixture
def file(original):
    file = settings_file.location(original.base, "prod")
    settings_file.write(file, KEY, dump(original))
    return file


def rewrite(file, text=None, **header):
    first, second = file.read_text().splitlines()
    file.write_text(f"{json.dumps(json.loads(first) | header)}\n{text or second}\n")


def test_it_opens_with_its_key_and_with_no_other(file, original):
    assert PASSWORD not in file.read_text()
    assert settings_file.read(file, KEY) == original
    with pytest.raises(Failure, match="is of another stack; run the code that builds the stack again"):
        settings_file.read(file, settings_file.new_key())


def test_it_opens_with_other_line_ends_and_under_another_version(file, original):
    rewrite(file, metalfleet="0.0.1")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert settings_file.read(file, KEY) == original


def test_an_edit_is_refused_and_with_the_key_even_if_the_digest_follows_it(file):
    edited = file.read_text().splitlines()[1].replace('"name":"n1"', '"name":"n1","cleaning":true')
    rewrite(file, edited)
    with pytest.raises(Failure, match="has been edited"):
        settings_file.read(file, None)
    rewrite(file, sha256=hashlib.sha256(edited.encode()).hexdigest())
    with pytest.raises(Failure, match="has been edited"):
        settings_file.read(file, KEY)


@pytest.mark.parametrize("key", [KEY, None], ids=["key", "no-key"])
@pytest.mark.parametrize(
    "content", [b"", b"[]\n{}", b"{}", b"\xff", b'{"format": "2"}', b'{"format": 2, "secrets": 1}']
)
def test_a_damaged_file_is_named(file, content, key):
    file.write_bytes(content)
    with pytest.raises(Failure, match=r"prod.settings .*damaged.*; run the code"):
        settings_file.read(file, key)


def test_an_empty_key_does_not_skip_authentication(file):
    with pytest.raises(Failure, match="is of another stack"):
        settings_file.read(file, "")


def test_a_later_format_asks_for_an_upgrade(file):
    rewrite(file, format=3, metalfleet="9.0.0")
    with pytest.raises(Failure, match=r"is from metalfleet 9\.0\.0; upgrade"):
        settings_file.read(file, KEY)


@pytest.mark.parametrize(
    ("command", "shown"),
    [("check", "no mistakes in bare-metal"), ("graph", "1 host"), ("render", "BareMetalHost")],
)
def test_commands_need_no_passphrase(file, stack, capsys, command, shown):
    assert main([command, str(stack)]) == 0
    assert shown in capsys.readouterr().out


def test_an_environment_with_no_component_is_meant(stack, file):
    settings_file.write(file, KEY, dump(Environment()))
    assert main(["check", str(stack)]) == 0


def test_check_refuses_settings_beside_the_key_as_up_does(stack, file, capsys):
    stack.write_text(f"{STACK_FILE}  metalfleet:airGapped: true\n")
    assert main(["check", str(stack)]) == 1
    assert "remove metalfleet:settingsKey or the settings beside it" in capsys.readouterr().err


def test_check_reads_the_stack_file_once(stack, file, monkeypatch):
    loaded, read = [], stack_file.read_alone
    monkeypatch.setattr(
        stack_file, "read_alone", lambda path, project: loaded.append(path) or read(path, project)
    )
    assert main(["check", str(stack)]) == 0
    assert loaded == [stack]


def test_what_reads_only_the_stack_file_says_why_it_cannot(stack):
    with pytest.raises(Failure, match="is built from models"):
        Environment.from_file(stack)


def test_bundle_reads_the_settings_file(stack, capsys):
    assert main(["bundle", "list", str(stack)]) == 1
    assert "metalfleet.prod.settings" in capsys.readouterr().err
