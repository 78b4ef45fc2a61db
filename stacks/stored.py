"""The settings of a stack that was built from models, in a file beside its stack file.

Pulumi's configuration holds 128 KiB at most, and takes a second to encrypt each secret. So it holds one
secret: the key to those in this file.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from metalfleet.catalog.cache import whole_or_nothing
from metalfleet.catalog.failure import Failure
from metalfleet.kube.packing import pack, unpack

KEY = "metalfleet:settingsKey"


def location(project: Path, stack: str) -> Path:
    return project / f"metalfleet.{stack}.json"


def new_key() -> str:
    from cryptography.fernet import Fernet

    return Fernet.generate_key().decode()


def write(file: Path, key: str, config: Mapping[str, Any]) -> None:
    from cryptography.fernet import Fernet

    public, hidden = pack(config)
    secrets = Fernet(key).encrypt(json.dumps(hidden).encode()).decode()
    with whole_or_nothing(file) as scratch:
        scratch.write_text(json.dumps({"config": json.loads(public), "secrets": secrets}, indent=1))


def read(file: Path, key: str) -> dict[str, Any]:
    from cryptography.fernet import Fernet, InvalidToken

    try:
        document = json.loads(file.read_bytes())
        hidden = json.loads(Fernet(key).decrypt(document["secrets"]))
    except (OSError, ValueError, KeyError, InvalidToken):
        raise Failure(
            f"{file} is missing or does not belong to this stack; run the code that builds the stack again"
        ) from None
    config: dict[str, Any] = unpack(json.dumps(document["config"]), [SecretStr(each) for each in hidden])
    return config
