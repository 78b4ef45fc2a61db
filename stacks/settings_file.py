"""The environment of a stack that was built from models, in an encrypted file beside its stack file.

Pulumi's configuration holds 128 KiB at most and takes a second to encrypt each secret, so it holds only the
key. The models are pickled, since validation has merged defaults and read files into them, and a second
validation could give something else. Fernet authenticates the file: without the key, nobody can write one.
"""

import io
import pickle
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.catalog.cache import whole_or_nothing
from metalfleet.components.common.fields import Ciphertext
from metalfleet.stacks import unpickling
from metalfleet.stacks.environment import Environment, InvalidEnvironmentError

KEY = "metalfleet:settingsKey"
_REMEDY = "run the code that builds the stack again"


class SerializedSettings(NamedTuple):
    content: bytes
    secrets: list[str]


def location(project: Path, stack: str) -> Path:
    return project / f"metalfleet.{stack}.settings"


def serialize(environment: Environment) -> SerializedSettings:
    secrets: set[str] = set()

    class Pickler(pickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, Ciphertext):
                raise Failure(
                    "the environment's secrets are still encrypted; use Stack.from_file for a stack file"
                )
            if isinstance(obj, SecretStr):
                secrets.add(obj.get_secret_value())
            return NotImplemented

    stream = io.BytesIO()
    Pickler(stream).dump(environment)
    return SerializedSettings(stream.getvalue(), sorted(secrets))


def new_key() -> str:
    from cryptography.fernet import Fernet

    return Fernet.generate_key().decode()


def write(file: Path, key: str, frozen: SerializedSettings) -> None:
    from cryptography.fernet import Fernet

    with whole_or_nothing(file) as scratch:
        scratch.write_bytes(Fernet(key).encrypt(_header() + frozen.content))


def read(file: Path, key: str) -> Environment:
    from cryptography.fernet import Fernet, InvalidToken

    try:
        content = Fernet(key).decrypt(file.read_bytes())
    except (OSError, ValueError, InvalidToken):
        raise Failure(f"{file} is missing, or is of another stack; {_REMEDY}") from None
    version, _, pickled = content.partition(b"\n")
    try:
        return replace(unpickling.environment(pickled), base=file.parent)
    except InvalidEnvironmentError as error:
        raise Failure(
            f"{file}, from metalfleet {version.decode()}, does not fit this one; see to the following, "
            f"and {_REMEDY}:\n{error}"
        ) from None


def _header() -> bytes:
    return f"{metadata.version('metalfleet')}\n".encode()
