"""Restarts Ironic for an edit that is not to the Ironic object, and learns when it runs again.

Its operator restarts it for some Secrets only, and says nothing of having seen one. So the write that changes
a Secret or the operator also stamps it, and the stamps are copied to Ironic's pod. That raises the Ironic
object's generation, for which its status answers.
"""

from typing import TYPE_CHECKING

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.kinds import IRONIC_OPERATOR, OUR_IRONIC
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import Rule
from metalfleet.kube.objects import SECRET, Object, annotation, condition, dig, is_true, merge
from metalfleet.kube.resources.hook import HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

RESTARTS = Rule(Level.DISRUPTIVE, "restarts Ironic, which fails any inspection or imaging under way")
_STAMP = "metalfleet.io/restart"


def stamped(obj: Object, live: Object | None, *, anew: bool = False) -> Object:
    """With the stamp that it has, or a new one. An object that was never edited has none."""
    stamp = (
        dig(live, "metadata", "resourceVersion")
        if anew
        else annotation(obj, _STAMP) or annotation(live, _STAMP)
    )
    return merge(obj, {"metadata": {"annotations": {_STAMP: stamp}}}) if stamp else obj


def pass_on_stamps(api: "Api") -> Object | None:
    """Returns the Ironic object, unless there is no stamp."""
    inputs = [api.get(IRONIC_OPERATOR), *api.list(SECRET, OUR_IRONIC.namespace, metadata_only=True)]
    stamps = ",".join(filter(None, (annotation(each, _STAMP) for each in inputs)))
    ironic = api.get(OUR_IRONIC) if stamps else None
    if not ironic or _migrates(ironic) or dig(ironic, "spec", "overrides", "annotations", _STAMP) == stamps:
        return ironic
    return api.patch(OUR_IRONIC, {"spec": {"overrides": {"annotations": {_STAMP: stamps}}}})


def _migrates(ironic: Object) -> bool:
    """The operator would put a new stamp on its Jobs too, be refused, and do nothing more until they expire."""
    spec = ironic["spec"]
    is_installed = is_true(ironic, "Ready") or dig(ironic, "status", "installedVersion") == spec.get(
        "version"
    )
    return bool(spec.get("database")) and not is_installed


def readiness(live: Object) -> State:
    """Of Ironic, or of its Certificate."""
    if is_true(live, "Ready"):
        return READY
    ready = condition(live, "Ready")
    current = ready.get("observedGeneration") == live["metadata"]["generation"]
    failed = current and ready.get("reason") == "DeploymentFailed"
    message = ready.get("message", "") if current else "its controller has not seen it as it is now"
    return State("failed" if failed else "starting", failed=failed, message=message)


class RestartHook(HookLifecycle):
    def on_apply(self) -> list[str]:
        return [
            f"annotates the pod of {OUR_IRONIC}, if an edit of its Secrets or its operator has to restart it"
        ]

    def apply(self) -> None:
        ironic = pass_on_stamps(self.api)
        if ironic and not (state := readiness(ironic)).done:
            raise (Failure if state.failed else Pending)(f"{OUR_IRONIC}: {state.phase}: {state.message}")
