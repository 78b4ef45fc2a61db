"""The settings that name a file or a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from metalfleet.kube.client.kubeconfig import is_inline
from metalfleet.stacks.includes.tree import Node
from metalfleet.stacks.stack_file import PREFIX

_SERVERS = ("rancher.server", "rancherVcluster", "selfManagedRancher.rancher")
_WITH_CONTENT = ("harvesterMcm", "rancher", "rancherVcluster", "selfManagedRancher")
_CERTIFICATES = (
    "registry.ca",
    *(
        f"bareMetal.ironic.{key}"
        for key in ("ca", "database.ca", "tls.bmcCA", "tls.certificate", "tls.trustedCA")
    ),
    *(f"ocmFleet.{key}" for key in ("hub.ca", "spokeDefaults.proxyCa", "spokes.proxyCa")),
    *(
        f"{at}.{key}"
        for at in _SERVERS
        for key in ("additionalCa", "backup.s3.ca", "tls.ca", "tls.certificate")
    ),
    *(
        f"{at}.content.{key}"
        for at in _WITH_CONTENT
        for key in ("gitRepos.ca", "login.certificate", "login.spCert")
    ),
    *(f"{at}.snapshots.s3.ca" for at in ("selfManagedRancher", "workloadCluster")),
)
SETTINGS = (
    *_CERTIFICATES,
    "bundle",
    "clusters.*.kubeconfig",
    "bareMetal.hosts",
    "bareMetal.inventory.interfaces",
    "selfManagedRancher.bootstrap.kubeconfig",
    "harvesterMcm.workloads.manifest",
    "apps.workloads.manifest",
    "apps.workloads.patch",
    "ocmFleet.workloads.manifest",
    "ocmFleet.hub.addOnConfigs.manifests",
    "ocmFleet.spokes.kubeconfig",
    "ocmFleet.spokesFrom",
)
"""Lists on the way are passed through."""


def path_nodes(root: Node) -> Iterator[Node]:
    for setting in SETTINGS:
        for node in _at(root, (PREFIX + setting).split(".")):
            if (
                isinstance(node.value, str)
                and node.value
                and not is_inline(node.value)
                and "\0" not in node.value
                and "-----BEGIN " not in node.value
            ):
                yield node


def _at(node: Node, keys: list[str]) -> Iterator[Node]:
    if isinstance(node.value, list):
        for item in node.value:
            yield from _at(item, keys)
    elif not keys:
        yield node
    elif isinstance(node.value, dict):
        for key in node.value if keys[0] == "*" else node.value.keys() & {keys[0]}:
            yield from _at(node.value[key], keys[1:])


def rebase(root: Node, base: Path) -> None:
    """Write each path as the stack's own file would, so that moving it to a shared file changes no state."""
    for node in path_nodes(root):
        if node.origin.folder and not re.match(r"/|~[^/]*/", node.value):
            if (folder := os.path.relpath(node.origin.folder, base.resolve())) != ".":
                node.value = os.path.normpath(Path(folder, node.value))
            node.origin = node.origin._replace(folder=None)
