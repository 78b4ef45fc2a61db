"""Reads, for all of a state's resources at once, what a preview will ask of their clusters."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from metalfleet.base.errors import Failure
from metalfleet.kube.client.api import Api
from metalfleet.kube.client.connection import client, same_cluster
from metalfleet.kube.client.polling import Pending, concurrently
from metalfleet.kube.client.read_only import ReadOnlyApi
from metalfleet.kube.client.snapshot import Snapshot
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.engine import decrypted
from metalfleet.kube.resources.state import OURS, ResourceRecord, provider_of


def start(state: Callable[[], Sequence[ResourceRecord]]) -> None:
    """It goes on in the background. Whatever fails here is left for `check` to meet and to report."""

    def read_all() -> None:
        clusters = defaultdict(list)
        with suppress(Failure):
            for each in state():
                if (
                    each.type.startswith(OURS)
                    and "kubeconfig" in each.inputs
                    and sites.HELD not in each.inputs
                ):
                    clusters[each.inputs["cluster"]].append(each)
        for resources in clusters.values():
            threading.Thread(target=_read, args=[resources], daemon=True).start()

    Api.snapshot = Snapshot()
    threading.Thread(target=read_all, daemon=True).start()


def _read(resources: Sequence[ResourceRecord]) -> None:
    """Those of one cluster. A thread that waits for a site that is down must not keep the process alive."""

    def read(resource: ResourceRecord) -> None:
        with suppress(Failure, Pending):
            provider_of(resource).read_ahead(decrypted(resource.inputs, *resource.inputs), api)

    with suppress(Failure):
        inputs = decrypted(resources[0].inputs, "kubeconfig")
        api = same_cluster(ReadOnlyApi(client(inputs)).impatient(), inputs)
        concurrently(read, resources)
