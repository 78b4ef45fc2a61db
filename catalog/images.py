"""Names of container images, and the one registry that mirrors them."""

import base64
import json
import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from pydantic import SecretStr

from metalfleet.base.computed import derived_secret
from metalfleet.base.errors import Failure

_HUB = "docker.io"
_REFERENCE = re.compile(
    r"(?:(?P<registry>(?:localhost|\w[-\w]*(?:\.[-\w]+)+)(?::\d+)?|\w[-\w]*:\d+)/)?"
    r"(?P<path>[a-z0-9][-a-z0-9_.]*(?:/[a-z0-9][-a-z0-9_.]*)*)"
    r"(?::(?P<tag>\w[-\w.]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)
IMAGE_LINE = re.compile(r"""^([ -]*image: +["']?)([\w][-\w./:@]*)(?=["']? *(?:#.*)?\r?$)""", re.MULTILINE)
"""A container's image in YAML text, which may hold variables and so cannot be parsed and written back."""


class Image(NamedTuple):
    registry: str
    path: str
    tag: str | None
    digest: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """As a container engine reads it, so that `nginx` is `docker.io/library/nginx:latest`."""
        if not (found := _REFERENCE.fullmatch(text)):
            raise Failure(f"{text!r} is not an image; write it like quay.io/team/app:v1.2")
        registry, path, tag, digest = found.groups()
        registry = _HUB if registry in (None, f"index.{_HUB}") else registry
        path = f"library/{path}" if registry == _HUB and "/" not in path else path
        return cls(registry, path, tag or (None if digest else "latest"), digest)

    @property
    def repository(self) -> str:
        return f"{self.registry}/{self.path}"

    def __str__(self) -> str:
        return (
            self.repository
            + (f":{self.tag}" if self.tag else "")
            + (f"@{self.digest}" if self.digest else "")
        )


def images_in_yaml(text: str) -> list[Image]:
    return [Image.parse(name) for _, name in IMAGE_LINE.findall(text)]


def images_in_list(text: str) -> list[Image]:
    """One to a line, as Rancher, RKE2 and vcluster publish them."""
    return [Image.parse(name) for line in text.splitlines() if (name := line.partition("#")[0].strip())]


@dataclass(frozen=True)
class Registry:
    """It holds each image under the same path as upstream's registry does, which is what Rancher assumes."""

    host: str
    ca: str | None = None
    username: str | None = None
    password: SecretStr | None = None

    def mirror(self, image: Image) -> Image:
        return image._replace(registry=self.host)

    def docker_config(self) -> SecretStr:
        assert self.password is not None
        return derived_secret(_docker_config, self.host, self.username, self.password)


def _docker_config(host: str, username: str, secret: SecretStr) -> str:
    password = secret.get_secret_value()
    auth = base64.b64encode(f"{username}:{password}".encode()).decode()
    return json.dumps({"auths": {host: {"username": username, "password": password, "auth": auth}}})
