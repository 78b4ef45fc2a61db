"""A Pulumi project in a scratch folder, driven through the real CLI."""

import base64
import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from functools import cache

import yaml
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import SecretStr

from metalfleet.catalog import tools
from metalfleet.catalog.programs import OLDEST_PULUMI_PACKAGES
from metalfleet.sandbox.sandbox import PASSPHRASE
from support.settings import ROOT

_SALT = b"8 bytes."
_numbers = itertools.count(1)


@cache
def _cipher():
    return AESGCM(hashlib.pbkdf2_hmac("sha256", PASSPHRASE.encode(), _SALT, 1_000_000, 32))


@cache
def _encrypt(text):
    """As Pulumi's passphrase provider does, which saves a `pulumi config set` for each secret."""
    nonce = os.urandom(12)
    parts = (nonce, _cipher().encrypt(nonce, text.encode(), None))
    return ":".join(["v1", *(base64.b64encode(part).decode() for part in parts)])


def write_stack_file(file, config):
    config = {key if ":" in key else f"metalfleet:{key}": value for key, value in config.items()}
    encrypted = json.dumps(
        config, default=lambda secret: {"secure": _encrypt(SecretStr.get_secret_value(secret))}
    )
    salt = f"v1:{base64.b64encode(_SALT).decode()}:{_encrypt('pulumi')}"
    file.write_text(yaml.safe_dump({"encryptionsalt": salt, "config": json.loads(encrypted)}))


def oldest_pulumi():
    return tools.conda_prefix(*OLDEST_PULUMI_PACKAGES) / "bin" / "pulumi"


class Project:
    def __init__(self, sandbox, folder, *, program=None, venv=sys.prefix, pulumi="pulumi"):
        self.sandbox, self.folder, self.pulumi = sandbox, folder, pulumi
        self.stack = f"test{next(_numbers)}"
        self.file = folder / f"Pulumi.{self.stack}.yaml"
        shutil.copy(ROOT / "Pulumi.yaml", folder)
        (folder / "__main__.py").write_text(program or (ROOT / "__main__.py").read_text())
        (folder / ".venv").symlink_to(venv)
        self.configure({})
        self.run("stack", "init")

    def configure(self, config):
        write_stack_file(self.file, config)

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [self.pulumi, *arguments, "--stack", self.stack, "--non-interactive"],
            cwd=self.folder,
            env=self.sandbox.environment(),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options},
        )

    def run(self, *arguments, fails=False, **options):
        """All that the command printed."""
        process = self.start(*arguments, **options)
        output, errors = process.communicate()
        assert bool(process.returncode) == fails, f"{output}\n{errors or ''}"
        return output

    def json(self, *arguments, fails=False):
        return json.loads(self.run(*arguments, fails=fails, stderr=subprocess.PIPE))

    def up(self, config=None, *arguments, fails=False):
        if config is not None:
            self.configure(config)
        return self.run("up", "--yes", "--skip-preview", *arguments, fails=fails)

    def preview(self, config=None, *arguments, fails=False):
        if config is not None:
            self.configure(config)
        return self.run("preview", *arguments, fails=fails)

    def changes(self, config=None):
        """The steps of a preview that do something."""
        if config is not None:
            self.configure(config)
        return [
            step for step in self.json("preview", "--json")["steps"] if step["op"] not in ("same", "read")
        ]

    def destroy(self, *arguments, fails=False):
        return self.run("destroy", "--yes", "--skip-preview", *arguments, fails=fails)

    def outputs(self):
        return self.json("stack", "output", "--json", "--show-secrets")

    def state(self):
        """As exported, with secrets encrypted."""
        return self.run("stack", "export", stderr=subprocess.PIPE)
