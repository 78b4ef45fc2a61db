"""The environment of a stack that was built from models, in a file beside its stack file.

Pulumi's configuration holds 128 KiB at most and takes a second to encrypt each secret, so it holds only a key.
The file has two lines of JSON: a header, and the settings without their secrets. The secrets are in the header,
encrypted together with the digest of the settings, so nobody without the key can change either for `up`.
"""

import hashlib
import json
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from metalfleet.base.errors import Failure
from metalfleet.catalog.cache import whole_or_nothing
from metalfleet.stacks import released_settings, settings_data, stack_file
from metalfleet.stacks.environment import Environment, InvalidEnvironmentError
from metalfleet.stacks.includes.layered import resolved
from metalfleet.stacks.project_file import Project

KEY = stack_file.SETTINGS_KEY
_FORMAT = 2
_FERNET = b"gAAAAA"
"""How a file of format 1 starts: it is one Fernet token."""
_REMEDY = "run the code that builds the stack again"


def location(project: Path, stack: str) -> Path:
    return project / f"metalfleet.{stack}.settings"


def environment_of(file: Path, config: Mapping[str, Any] | None = None) -> Environment:
    """That of any stack's file, with no passphrase. `config` is the file's, if it has been read."""
    project, config = Project.of(file), stack_file.read(file)["config"] if config is None else config
    if KEY not in config:
        return Environment.from_config(resolved(config, file, project), project.base)
    if any(key.startswith(stack_file.PREFIX) and key != KEY for key in config):
        raise Failure(f"{file}: this stack is built from models; remove {KEY} or the settings beside it")
    return read(location(project.base, file.stem.removeprefix("Pulumi.")), None)


def new_key() -> str:
    from cryptography.fernet import Fernet

    return Fernet.generate_key().decode()


def write(file: Path, key: str, data: settings_data.SettingsData) -> None:
    from cryptography.fernet import Fernet

    digest = hashlib.sha256(data.text.encode()).hexdigest()
    secrets = Fernet(key).encrypt(json.dumps([digest, data.hidden]).encode()).decode()
    header = {
        "format": _FORMAT,
        "metalfleet": metadata.version("metalfleet"),
        "sha256": digest,
        "secrets": secrets,
    }
    with whole_or_nothing(file) as scratch:
        scratch.write_text(f"{json.dumps(header)}\n{data.text}\n")


def read(file: Path, key: str | None) -> Environment:
    """With no key, each secret is a `Ciphertext`, and nothing proves who wrote the file."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise Failure(
            f"cannot read {file} ({error.strerror}); after `pulumi stack rename`, give the old name's "
            f"settings file this name, or else {_REMEDY}"
        ) from None
    try:
        return (_format_1 if content.startswith(_FERNET) else _format_2)(file, content, key)
    except InvalidEnvironmentError as error:
        raise Failure(
            f"{file} does not fit this metalfleet; see to the following, and {_REMEDY}:\n{error}"
        ) from None


def _format_2(file: Path, content: bytes, key: str | None) -> Environment:
    try:
        first, _, text = content.strip().partition(b"\n")
        header = json.loads(first)
        if header["format"] > _FORMAT:
            raise Failure(f"{file} is from metalfleet {header['metalfleet']}; upgrade to that, or {_REMEDY}")
        digest, hidden = (
            json.loads(_decrypted(file, header["secrets"], key))
            if key is not None
            else (header["sha256"], None)
        )
    except (ValueError, LookupError, TypeError):
        digest = None
    if digest != hashlib.sha256(text).hexdigest():
        raise Failure(f"{file} has been edited or damaged; {_REMEDY}")
    return settings_data.load(text, hidden, file.parent)


def _format_1(file: Path, content: bytes, key: str | None) -> Environment:
    if key is None:
        raise Failure(f"{file} is from an earlier metalfleet, which encrypted all of it; {_REMEDY}")
    _version, _, pickled = _decrypted(file, content, key).partition(b"\n")
    return settings_data.validated(released_settings.data(pickled), file.parent)


def _decrypted(file: Path, token: bytes | str, key: str) -> bytes:
    from cryptography.fernet import Fernet, InvalidToken

    try:
        return Fernet(key).decrypt(token)
    except (ValueError, InvalidToken):
        raise Failure(f"{file} is damaged, or is of another stack; {_REMEDY}") from None
