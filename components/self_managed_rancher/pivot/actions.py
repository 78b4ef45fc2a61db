"""What each Step does.

Each finds out from the clusters how far an earlier run got, so any of them can be killed and run again.
"""

from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from metalfleet.base.consequence import RefusalError, abbreviate, refusal
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.login import admin_login, token_kubeconfig
from metalfleet.components.cluster_api.providers import Provider
from metalfleet.components.cluster_api.settling import complaints, is_paused, require_settled
from metalfleet.components.self_managed_rancher import lifecycle
from metalfleet.components.self_managed_rancher.pivot import hosts
from metalfleet.components.self_managed_rancher.pivot.bootstrap_cluster import BootstrapCluster
from metalfleet.components.self_managed_rancher.pivot.journal import Journal
from metalfleet.components.self_managed_rancher.pivot.pivot_cluster import PivotCluster, staged
from metalfleet.components.self_managed_rancher.pivot.plan import Plan
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.ownership import OWNER, RELEASED, Owner
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.polling import Pending, concurrently, fetch, until
from metalfleet.kube.objects import NAMESPACE, Ref, dig, label
from metalfleet.kube.resources import reclaiming
from metalfleet.kube.resources.step import judge_removal, when_reclaimed
from metalfleet.kube.resources.step_workspace import StepWorkspace

if TYPE_CHECKING:
    from metalfleet.components.self_managed_rancher.pivot.move import Mover


def _cluster(plan: Plan) -> Ref:
    return kinds.CLUSTER.ref(plan.name, plan.namespace)


def _final(plan: Plan, workspace: StepWorkspace) -> PivotCluster:
    return PivotCluster("final", plan.kubeconfig, None, workspace.owner, plan.timeout)


def _providers(plan: Plan) -> list[Provider]:
    return [Provider(**each) for each in plan.providers]


def _mover(plan: Plan, workspace: StepWorkspace, temporary: PivotCluster) -> "Mover":
    from metalfleet.components.self_managed_rancher.pivot.move import Mover

    return Mover(
        _cluster(plan), temporary, _final(plan, workspace), _providers(plan), plan.backup_key, workspace
    )


def begin(plan: Plan, workspace: StepWorkspace) -> None:
    """Pulumi saves nothing of a bootstrap that fails, so this is how a later run knows where that was."""
    BootstrapCluster(plan, workspace).note_machine()


def bootstrap(plan: Plan, workspace: StepWorkspace) -> dict[str, str]:
    """Make the temporary cluster, and from it the final one."""
    scaffold, cluster = BootstrapCluster(plan, workspace), _cluster(plan)
    scaffold.require_same_machine(scaffold.find())
    side = scaffold.ensure()
    found = side.api.list(kinds.CLUSTER, cluster.namespace, metadata_only=True)
    if others := [str(Ref.of(each)) for each in found if not Owner(workspace.owner, "").same_stack(each)]:
        raise Failure(
            f"namespace: {side} holds {abbreviate(others)}, which a move would take; choose another"
        )
    scaffold.install_providers(side, _providers(plan))
    side.apply(staged("namespace", {"namespace": [NAMESPACE.new(cluster.namespace)]}))
    side.forget("namespace")
    scaffold.remember(side)
    scaffold.apply_sets(side)
    until(f"the machines of {cluster}", side.timeout, lambda: require_settled(side.api, cluster))
    return _results(plan, workspace, side)


@when_reclaimed(bootstrap)
def _find_again(plan: Plan, workspace: StepWorkspace) -> dict[str, str]:
    """The cluster holds its own login, and the user's kubeconfig serves only to read that."""
    reclaim = reclaiming.current()
    assert reclaim
    login = reclaim.logins[plan.name]
    final = PivotCluster("final", login["kubeconfig"], login.get("context"), workspace.owner, plan.timeout)
    if not _manages_itself(plan, final):
        raise Failure(
            f"--kubeconfig: that cluster does not manage itself as {_cluster(plan)}: the object is missing, "
            "paused or being moved. Only a cluster whose pivot has finished can be reclaimed"
        )
    BootstrapCluster(plan, workspace).note_machine()
    return _results(plan, workspace, final)


def _results(plan: Plan, workspace: StepWorkspace, manager: PivotCluster) -> dict[str, str]:
    from metalfleet.components.self_managed_rancher.pivot import backup

    config = until(f"a login to {_cluster(plan)}", manager.timeout, lambda: _login(plan, workspace, manager))
    address = urlsplit(kubeconfig.select(config, None)[0]["server"]).hostname
    return {"kubeconfig": config, "address": str(address), "backupKey": backup.new_key()}


def _login(plan: Plan, workspace: StepWorkspace, manager: PivotCluster) -> str:
    server, user = admin_login(manager.api, plan)
    if container := plan.published_by:
        port = workspace.run("docker", "port", container, "6443/tcp").split()[0].rpartition(":")[2]
        server["server"] = f"https://127.0.0.1:{port}"
    return token_kubeconfig(server, user, plan.token_rotation)


def stop_first_ironic(plan: Plan, workspace: StepWorkspace) -> None:
    """Two Ironics would both answer DHCP, and both claim the address."""
    side, cluster = BootstrapCluster(plan, workspace).require(), _cluster(plan)
    if side.api.get(cluster):
        until(f"{cluster} to settle", side.timeout, lambda: require_settled(side.api, cluster))
    hosts.hold(side, plan.namespace)
    hosts.stop_ironic(side, plan.ironic["temporary"])


def restart_first_ironic(plan: Plan, workspace: StepWorkspace) -> None:
    """The machines cannot be deprovisioned without one."""
    if (side := BootstrapCluster(plan, workspace).find()) and side.api.get(_cluster(plan)):
        _hand_over(plan, _final(plan, workspace), side)
        hosts.release(side, plan.namespace)
    # From now on, an `up` would create this Step again before it started the second Ironic.
    hosts.mark_elsewhere(_final(plan, workspace), plan.ironic["final"], False)


def _hand_over(plan: Plan, source: PivotCluster, target: PivotCluster) -> None:
    if ironic := plan.ironic:
        hosts.hold(source, plan.namespace)
        hosts.stop_ironic(source, ironic[source.title])
        leaving = source.title == "final"
        hosts.mark_elsewhere(source if leaving else target, ironic["final"], leaving)
        hosts.start_ironic(target, ironic[target.title])


def pivot(plan: Plan, workspace: StepWorkspace) -> None:
    """Move the objects into the cluster that they describe, and prove that they arrived."""
    scaffold, final = BootstrapCluster(plan, workspace), _final(plan, workspace)
    if scaffold.find() is None and _manages_itself(plan, final):
        return
    mover = _mover(plan, workspace, scaffold.require())
    mover.resume()
    _hand_over(plan, mover.temporary, mover.final)
    mover.move_to(mover.final)


def _manages_itself(plan: Plan, final: PivotCluster) -> bool:
    cluster = final.api.get(_cluster(plan))
    return cluster is not None and not is_paused(cluster) and Journal.read(final.api) is None


def drop(plan: Plan, workspace: StepWorkspace) -> None:
    """Get rid of the temporary cluster, once nothing depends on it."""
    scaffold, final = BootstrapCluster(plan, workspace), _final(plan, workspace)
    if side := scaffold.find():
        if not _manages_itself(plan, final) or side.api.get(_cluster(plan)):
            raise Failure(f"{side} stays, as {_cluster(plan)} is not running on {final} alone")
        scaffold.discard(side)


def move_back(plan: Plan, workspace: StepWorkspace) -> None:
    """A cluster cannot finish deleting itself, as its controllers die first."""
    scaffold, final, cluster = BootstrapCluster(plan, workspace), _final(plan, workspace), _cluster(plan)
    if Journal.read(final.api):
        _mover(plan, workspace, scaffold.require()).resume()
    if final.api.get(cluster) is None:
        return
    if others := lifecycle.dependents(final.api, cluster):
        reason = f"manages {abbreviate(others)}, which would be orphaned; delete or move them first"
        raise RefusalError(refusal(str(cluster), reason))
    side = scaffold.ensure()
    # Somebody may have upgraded a provider by hand, and the target must be at least as new.
    installed = [
        each._replace(
            version=dig(each.installed(final.api), "status", "installedVersion", default=each.version)
        )
        for each in _providers(plan)
    ]
    scaffold.install_providers(side, installed)
    scaffold.apply_sets(side)
    mover = _mover(plan, workspace, side)
    mover.await_rest(mover.final, strictly=False)
    _hand_over(plan, mover.final, side)
    mover.move_to(side)


def delete_machines(plan: Plan, workspace: StepWorkspace) -> None:
    """As long as the final cluster answers, the temporary one must be found: else it would be left running."""
    from metalfleet.kube.client.api import UnreachableError

    scaffold, final = BootstrapCluster(plan, workspace), _final(plan, workspace)
    if (side := scaffold.find()) and side.api.get(_cluster(plan)):
        _delete_cluster(plan, side)
        return
    try:
        final.api.impatient().get(NAMESPACE.ref("kube-system"))
    except UnreachableError:
        return
    side = scaffold.require()
    raise Failure(
        f"{final} still runs, but {side} does not hold {_cluster(plan)}; run `pulumi up`, then destroy again"
    )


def _delete_cluster(plan: Plan, side: PivotCluster) -> None:
    ref = _cluster(plan)
    say(f"deleting {ref} and its machines")
    # Only the Cluster: the controllers need everything else to take the machines down.
    side.api.delete(ref)

    def gone() -> None:
        if cluster := side.api.get(ref):
            raise Pending(complaints(cluster) or "its machines are being deleted")

    until(f"the deletion of {ref}", side.timeout, gone)


def teardown(plan: Plan, workspace: StepWorkspace) -> None:
    """Delete what is left, which after a failed bootstrap is a half-built cluster."""
    scaffold = BootstrapCluster(plan, workspace)
    side = scaffold.find()
    scaffold.require_same_machine(side)
    if side is None:
        return
    if cluster := side.api.get(_cluster(plan)):
        if not Owner(workspace.owner, "").same_stack(cluster):
            return  # It is why the bootstrap refused.
        # After a failed bootstrap nothing depends on this Step, so no other deletion has come first.
        judge_removal()
        _delete_cluster(plan, side)
    # What came back by a move is nobody's. Owning it again lets each host's `onRemove` be obeyed.
    for objects in plan.leftovers:
        owner = Owner(workspace.owner, objects["name"])
        members = {key: [Ref(*each) for each in refs] for key, refs in objects["members"].items()}
        live = fetch(side.api, (ref for refs in members.values() for ref in refs))
        released = [ref for ref, obj in live.items() if label(obj, OWNER) == RELEASED]
        concurrently(partial(side.api.patch, changes={"metadata": {"labels": {OWNER: owner.mark}}}), released)
        Ledger(objects["name"], "", objects["rules"], objects["settings"], members).write(side.api, owner)
        side.remove(objects["name"])
    scaffold.discard(side)
