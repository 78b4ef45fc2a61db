"""What two Ranchers of one stack cannot share, whichever components bring them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.components.common.model import Problem, repeats

if TYPE_CHECKING:
    from metalfleet.stacks.environment import Environment


def rivalries(environment: "Environment") -> Iterator[Problem]:
    servers = [
        (entry, key, server.url)
        for entry in environment.components
        for key, server in (("hostname", entry), ("rancher.hostname", getattr(entry, "rancher", None)))
        if server and hasattr(server, "hostname") and hasattr(server, "url")
    ]
    for index, first in repeats(url for _, _, url in servers):
        entry, key, _ = servers[index]
        yield Problem(
            f"{environment.path(entry)}.{key}",
            f"{servers[first][0].name} has it too; give each Rancher its own",
        )
    # A cluster has one `cattle-cluster-agent`, which a second Rancher would take over.
    claims = [
        (entry, link)
        for verb in ("provisions", "imports")
        for entry in environment.components
        for link in entry.links(environment)
        if link.verb == verb
    ]
    for index, first in repeats(link.target for _, link in claims):
        (entry, link), (owner, earlier) = claims[index], claims[first]
        yield Problem(
            environment.path(entry),
            f"imports {link.target}, which {owner.name} {earlier.verb}; a cluster takes one Rancher, so keep one",
        )
