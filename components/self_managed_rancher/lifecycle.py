"""Which upgrades and removals are allowed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.versions import Versioned, numbers, order
from metalfleet.components.self_managed_rancher import compatibility, kinds
from metalfleet.components.self_managed_rancher.machines import is_paused, machines
from metalfleet.components.self_managed_rancher.providers import Provider
from metalfleet.kube.objects import Ref, dig
from metalfleet.kube.resources.guard import Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def _cluster(settings: Settings) -> Ref:
    return kinds.CLUSTER.ref(settings["name"], settings["namespace"])


def hosts_at_stake(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    """Names the hosts that Cluster API is free to take."""
    when = "may now be taken as a node" if old else "may be taken as a node, now or in a later rollout"
    cleaned = {*dig(new, "cleaned", default=())}
    for host in sorted({*new["hosts"]} - {*(old["hosts"] if old else ())}) if new else ():
        wipe = " and wipes the partition table of every disk" if host in cleaned else ""
        yield Consequence(Level.DESTRUCTIVE, f"{when}, which overwrites its root disk{wipe}", host)


def upgrades(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    """What runs counts, where it can be seen: an upgrade that never began can be taken back, and not leapt over."""
    if new is None:
        return
    before, wanted = old or new, new["kubernetes"]
    joined = [
        each for each in (machines(api, _cluster(new)) if api else ()) if dig(each, "status", "nodeRef")
    ]
    live = {each["spec"].get("version") for each in joined} - {None}
    running = sorted(live or {before["kubernetes"]}, key=order)
    yield from Versioned("kubernetesVersion", wanted, wanted, one_minor=True).refusals(running[0])
    if order(wanted) < order(running[-1]):
        yield refusal(
            "kubernetesVersion", f"{wanted} is a downgrade from {running[-1]}; keep that or go forward"
        )
    if new["rancher"] != before["rancher"]:
        # Rancher and the providers go first, so they must also run on the Kubernetes that is there.
        for problem in compatibility.problems(new["rancher"], new["providers"][0]["version"], running[0]):
            yield refusal(
                "rancher.version",
                f"{problem.message}; upgrade Kubernetes with one `up`, and Rancher with the next",
            )
    for was, now in zip(before["providers"], new["providers"], strict=False) if old else ():
        provider = Provider(now["type"], now["name"], now["namespace"], now["version"], {}, {})
        current = dig(api and provider.installed(api), "status", "installedVersion", default=was["version"])
        # The operator goes back within a minor version, and Turtles may have started on a later patch.
        if numbers(current)[:2] != numbers(provider.version)[:2] or current == was["version"]:
            yield from Versioned(now["setting"], provider.version, provider.version, one_minor=True).refusals(
                current
            )


def dependents(api: "Api", cluster: Ref) -> list[str]:
    """The other clusters whose machines this one manages."""
    found = map(Ref.of, api.list(kinds.CLUSTER, metadata_only=True))
    return [f"{ref.namespace}/{ref.name}" for ref in found if ref != cluster]


def removal(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    """The rule of the component's last resource, which is the first to be deleted."""
    if old is None:
        return
    subject = f"cluster {old['name']}"
    if new is not None:
        if old["protected"] and not new["protected"]:
            yield Consequence(
                Level.NOTICE, "loses its deletion protection; `pulumi destroy` will delete it", subject
            )
        return
    # Pulumi itself holds a protected deletion back, unless somebody has lifted that in the state.
    if old["protected"] and api is None:
        yield refusal(
            subject,
            "is protected; set `deletionProtection: false` with one `up`, and remove it with the next",
        )
    if api and (others := dependents(api, _cluster(old))):
        yield refusal(
            subject, f"manages {abbreviate(others)}, which would be orphaned; delete or move them first"
        )
    if api and is_paused(api.get(_cluster(old))):
        yield refusal(subject, "is paused, so it cannot be moved; unpause it first")
    yield Consequence(
        Level.DESTRUCTIVE, "its machines are deleted, with Rancher and all the data on them", subject
    )
