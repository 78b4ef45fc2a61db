"""What `check` can tell from the kubeconfigs of the clusters that exist. A preview asks the clusters themselves."""

import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.base.model import Problem
from metalfleet.components.common.fields import readable
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.servers import proofs
from metalfleet.stacks.component_config import Topology


def at_hand(environment: Topology, name: str) -> str | None:
    """A kubeconfig's text or path. `check` also runs where secrets are encrypted and files are absent."""
    source = environment.clusters[name].kubeconfig
    text = readable(source) if isinstance(source, SecretStr) else source
    if not text or kubeconfig.is_inline(text):
        return text
    file = environment.base / Path(text).expanduser()
    return str(file) if os.path.isfile(file) else None  # noqa: PTH113  # It takes any text, however long.


def problems(environment: Topology) -> Iterator[Problem]:
    """For the clusters that metalfleet connects to. A spoke's kubeconfig is for the hub, and is judged there."""
    used = {
        environment.cluster_name(name) for entry in environment.components for name in entry.connects_to()
    }
    first: dict[str, str] = {}
    for name, args in environment.clusters.items():
        if name not in used or not (source := at_hand(environment, name)):
            continue
        try:
            entries = kubeconfig.select(kubeconfig.read(source)[0], args.context)
            kubeconfig.require_valid(*entries)
            prints = proofs(*entries)
        except (Failure, ValueError) as error:
            yield Problem(
                f"clusters.{name}", str(error) if isinstance(error, Failure) else kubeconfig.MALFORMED
            )
            continue
        if same := next((each for each in prints if first.setdefault(each, name) != name), None):
            yield Problem(
                f"clusters.{name}", f"has the {prints[same]} of {first[same]}; give one cluster one name"
            )
