"""The checks that `clusterctl move` lacks. All that fail are reported together, before anything is paused."""

from collections.abc import Iterator, Sequence

from metalfleet.base.errors import Failure
from metalfleet.base.versions import numbers
from metalfleet.components.cluster_api.providers import Provider, controllers
from metalfleet.components.self_managed_rancher.pivot.pivot_cluster import PivotCluster
from metalfleet.kube.client.api import ApiError
from metalfleet.kube.objects import NAMESPACE, SECRET, Object, Ref, dig

_GATES = "--feature-gates="


def check(
    source: PivotCluster, target: PivotCluster, providers: Sequence[Provider], moving: Sequence[Object]
) -> None:
    blockers = [line for provider in providers for line in _mismatches(source, target, provider)]
    if blockers := blockers or list(_refusals(target, moving)):
        raise Failure("\n  ".join([f"cannot move from {source} to {target}; nothing was moved:", *blockers]))


def _mismatches(source: PivotCluster, target: PivotCluster, provider: Provider) -> Iterator[str]:
    """Neither the operator nor Turtles writes the inventory from which clusterctl would compare versions."""
    ours, theirs = provider.installed(source.api), provider.installed(target.api)
    was, now = (dig(each, "status", "installedVersion") for each in (ours, theirs))
    if not (ours and theirs and was and now):
        yield f"{provider} is not installed on {target if was else source}; run `pulumi up --refresh`"
        return
    if numbers(now) < numbers(was):
        yield f"{provider} is {now} on {target}, which is older than {was}; name a version that both can run"
    # https://github.com/kubernetes-sigs/cluster-api/issues/7407
    on_source, on_target = _gates(source, ours), _gates(target, theirs)
    for gate in sorted(on_source):
        if on_source[gate] and on_target.get(gate) is False:
            yield f"{provider} has feature gate {gate} on, but off on {target}; make them agree"


def _gates(side: PivotCluster, provider: Object) -> dict[str, bool]:
    """Those that its controller really runs with."""
    deployments = controllers(side.api, provider)
    containers = (each for found in deployments for each in found["spec"]["template"]["spec"]["containers"])
    flags = (flag for each in containers for flag in each.get("args", ()) if flag.startswith(_GATES))
    pairs = (pair.partition("=") for flag in flags for pair in flag.removeprefix(_GATES).split(","))
    return {name: value.lower() == "true" for name, _, value in pairs}


def _refusals(target: PivotCluster, moving: Sequence[Object]) -> Iterator[str]:
    """A provider can be Ready while its webhook does not answer.

    https://github.com/kubernetes-sigs/cluster-api/issues/11856
    """
    api, namespace = target.api, NAMESPACE.new(moving[0]["metadata"]["namespace"])
    if not api.get(Ref.of(namespace)):
        api.apply(namespace)
    for kind, obj in {Ref.of(obj).type: obj for obj in moving}.items():
        if not api.serves(kind):
            yield f"{target} does not serve {kind.kind} in {kind.api_version}; install what provides it"
            continue
        metadata = {
            key: value
            for key, value in obj["metadata"].items()
            if key in ("name", "namespace", "labels", "annotations")
        }
        # A refusal may quote the object.
        left_out = ("status", "data", "type") if kind == SECRET else ("status",)
        try:
            api.apply(
                {key: value for key, value in obj.items() if key not in left_out} | {"metadata": metadata},
                dry_run=True,
            )
        except ApiError as error:
            yield f"{target} would refuse {Ref.of(obj)}: {error}"
