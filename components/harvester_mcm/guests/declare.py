"""Declares one guest.

Each guest has resources of its own, because only the engine can order a removal across two clusters: the
VMs go first, then Rancher's credential, then the accounts on Harvester.
"""

from functools import cached_property
from urllib.parse import urlsplit

import pulumi
import yaml

from metalfleet.components.common.fields import bracketed
from metalfleet.components.harvester_mcm.guests import lifecycle, readiness
from metalfleet.components.harvester_mcm.guests.adopted import (
    AdoptedGuest,
    AdoptedGuestLifecycle,
    guest_patch,
)
from metalfleet.components.harvester_mcm.guests.args import AdoptedGuestArgs, GuestArgs
from metalfleet.components.harvester_mcm.guests.identity import (
    AccountLifecycle,
    Accounts,
    identity_objects,
    kubeconfigs,
)
from metalfleet.components.harvester_mcm.guests.images import guest_with_mirror
from metalfleet.components.harvester_mcm.guests.objects import Addresses, guest_objects
from metalfleet.components.rancher import kinds, web
from metalfleet.components.rancher.handle import Managed, RunningRancher
from metalfleet.kube.client.kubeconfig import single
from metalfleet.kube.objects import encode, without_none
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.object_set import ObjectSet
from metalfleet.kube.resources.rollout import SetRollout

_REMOVAL_TIMEOUT = 1800
_ADOPT = "list the guest under `adoptedGuests` to manage it as it is, or choose another `name`"


def member_key(args: GuestArgs | AdoptedGuestArgs) -> str:
    return f"guest {args.name} ({args.id})" if isinstance(args, AdoptedGuestArgs) else f"guest {args.name}"


class Guest:
    def __init__(
        self,
        name: str,
        args: GuestArgs | AdoptedGuestArgs,
        *,
        rancher: RunningRancher,
        host: Managed,
        images: Addresses,
        networks: Addresses,
        parent: pulumi.Resource,
        after: After,
        rollout: SetRollout | None,
        is_down: bool,
        is_site: bool,
        timeout: int,
    ) -> None:
        self.name, self._is_site = args.name, is_site
        self._is_deletable = isinstance(args, GuestArgs) and not args.protect
        self._parent, self._sources, self._rollout = parent, host.cluster.sources, rollout
        subject = f"guest {args.name}"
        if isinstance(args, AdoptedGuestArgs):
            self.id = args.id
            record = rancher.cluster.objects(
                f"{name}-adopted",
                {member_key(args): [guest_patch(args, images, networks)]},
                parent=parent,
                after=[*after, host.ready, rancher.ready],
                lifecycle=AdoptedGuestLifecycle,
                settings=AdoptedGuest(id=args.id),
                patch=True,
                rollout=rollout,
                wait=False,
            )
        else:
            self.id = kinds.cluster_id(args.name)
            record = self._make(name, args, rancher, host, images, networks, after, timeout)
        named = readiness.NamedGuest(guest=args.name, **{"is_down": True} if is_down else {})
        self.ready = rancher.cluster.wait(
            f"{name}-ready",
            readiness.is_ready,
            named,
            what=subject,
            parent=parent,
            after=[record],
            triggers=[record.applied],
            timeout=timeout,
        )
        login = rancher.cluster.wait(
            f"{name}-token",
            readiness.token,
            named,
            what=f"the kubeconfig of {subject}",
            parent=parent,
            after=[self.ready],
            recheck=readiness.token,
        )
        url = pulumi.Output.concat(rancher.url, f"/k8s/clusters/{self.id}")
        parts = pulumi.Output.all(url, rancher.ca, login.secret("token"), rancher.address)
        self.kubeconfig = parts.apply(lambda values: kubeconfig(self.name, *values))

    def _make(
        self,
        name: str,
        args: GuestArgs,
        rancher: RunningRancher,
        host: Managed,
        images: Addresses,
        networks: Addresses,
        after: After,
        timeout: int,
    ) -> ObjectSet:
        parent, subject = self._parent, f"guest {args.name}"
        accounts = host.cluster.objects(
            f"{name}-accounts",
            {f"accounts of {subject}": identity_objects(args.name, args.vm_namespace)},
            parent=parent,
            after=[*after, host.ready],
            lifecycle=AccountLifecycle,
            hands_over=False,
            if_exists=f"{_ADOPT} or `namespace`",
        )
        logins = host.cluster.wait(
            f"{name}-logins",
            kubeconfigs,
            Accounts(guest=args.name, namespace=args.vm_namespace),
            what=f"the accounts of {subject}",
            parent=parent,
            after=[accounts],
            recheck=kubeconfigs,
        )
        args, login = guest_with_mirror(args, self._sources)
        objects = guest_objects(
            args,
            harvester_id=host.id,
            images=images,
            networks=networks,
            node_driver=logins.secret("nodeDriver"),
            cloud_provider=logins.secret("cloudProvider"),
        )
        # The wait is apart, so that `protect: false` is saved even for a guest that never comes up.
        return rancher.cluster.objects(
            f"{name}-cluster",
            {member_key(args): [*login, *objects]},
            parent=parent,
            after=[*after, logins, host.ready, rancher.ready],
            lifecycle=lifecycle.GuestLifecycle,
            hands_over=False,
            if_exists=_ADOPT,
            rollout=self._rollout,
            wait=False,
            timeout=max(timeout, _REMOVAL_TIMEOUT),
            # False would override a `protect` that the caller gave the component.
            opts=pulumi.ResourceOptions(protect=args.protect or None),
        )

    @cached_property
    def cluster(self) -> Cluster:
        """Declared on first use, so that a guest that nothing uses is never contacted."""
        cluster = Cluster(
            self.name,
            kubeconfig=self.kubeconfig,
            sources=self._sources,
            site=self._is_site,
            after=[self.ready],
            opts=pulumi.ResourceOptions(parent=self._parent),
        )
        # Its VMs are about to be deleted, with whatever stays on them.
        cluster.may_be_dropped = self._is_deletable
        return cluster


def kubeconfig(name: str, url: str, ca: str, token: str, address: str | None) -> str:
    """Through Rancher's proxy. `address` is where to connect in place of what the hostname resolves to."""
    parts = urlsplit(url)
    if address := address or web.loopback(str(parts.hostname)):
        url = parts._replace(netloc=f"{bracketed(address)}:{parts.port or 443}").geturl()
    cluster = {
        "server": url,
        "certificate-authority-data": encode(ca) if ca else None,
        "tls-server-name": parts.hostname if address else None,
    }
    return yaml.safe_dump(single(without_none(cluster), {"token": token}, name=name))
