"""What a reclaim needs of a cluster that manages itself, and what keeps an `up` from building it a second time."""

from collections.abc import Sequence

from metalfleet.base.consequence import refusal
from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api.login import other_tokens
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.client.connection import client
from metalfleet.kube.resources import reclaiming
from metalfleet.kube.resources.engine import saved_resources
from metalfleet.kube.resources.guard import lifecycle_of
from metalfleet.kube.resources.state import GUARD, STEP

_UNFINISHED = (
    "its reclaim has not finished, and an `up` would build a second cluster over the same machines; "
    "run `metalfleet reclaim` again, or `destroy` again if that is what was interrupted"
)


def is_reclaimed(names: Sequence[str], args: SelfManagedRancherArgs) -> bool:
    """Whether this run or an earlier one is a reclaim. It fails if this run must not go on.

    :param names: The component's, then those that it had before a rename.
    """
    name = args.cluster_name
    if reclaim := reclaiming.current():
        if name not in reclaim.logins:
            raise Failure(
                f"the login to cluster {name} was in the lost state; pass --kubeconfig "
                f"{name}=FILE, such as a server's /etc/rancher/rke2/rke2.yaml with the cluster's address"
            )
        refuse(other_tokens(client(reclaim.logins[name]), name, args.token_rotation))
        return True
    saved = {(each.type, each.name): each.inputs for each in saved_resources()}
    guards = [saved[GUARD, each] for each in names if (GUARD, each) in saved]
    if not (guards and getattr(lifecycle_of(guards[0], None).settings, "reclaimed", False)):
        return False
    if not any((STEP, f"{each}-bootstrap") in saved for each in names):
        refuse([refusal(f"cluster {name}", _UNFINISHED)])
    return True
