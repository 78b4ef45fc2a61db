"""Watches hosts go out of service, by the API server's own record of events."""

import threading
from contextlib import suppress

import httpx2

from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.objects import dig, label
from support.bare_metal import IMAGE, OTHER_IMAGE


def reimaged(hosts, image=OTHER_IMAGE, running=IMAGE):
    return [each | {"image": image, "reimage": running["url"]} for each in hosts]


class Outages:
    """Start it while every host of the namespace runs its image."""

    def __init__(self, api, namespace):
        self.out, self.most, self.most_racks, self.order = {}, 0, 0, []
        threading.Thread(target=self._watch, args=(api, namespace), daemon=True).start()

    def _watch(self, api, namespace):
        with suppress(httpx2.HTTPError):
            for _, host in api.watch(HOST):
                if host["metadata"]["namespace"] == namespace:
                    self._note(host)

    def _note(self, host):
        name, now = host["metadata"]["name"], dig(host, "status", "provisioning", default={})
        if now.get("state") == "provisioned" and dig(now, "image", "url") == dig(
            host, "spec", "image", "url"
        ):
            self.out.pop(name, None)
        elif name not in self.out:
            self.out[name] = label(host, "rack")
            self.order.append(name)
        self.most = max(self.most, len(self.out))
        self.most_racks = max(self.most_racks, len({*self.out.values()}))
