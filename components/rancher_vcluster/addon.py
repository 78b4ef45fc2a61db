"""Harvester's `rancher-vcluster` Addon: writing it, following it, and getting it out of a failure."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import yaml

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.catalog.artifacts import Chart
from metalfleet.components.rancher.vcluster_keys import TIES, tie_to_claim
from metalfleet.components.rancher_vcluster.kinds import ADDON, JOB_PODS, RELEASE
from metalfleet.components.rancher_vcluster.volume import inner_losses
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.edits import ASSESSED, DELETED, Rule
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import HELM_CHART, POD, Object, Ref, condition, dig, is_true, label
from metalfleet.kube.resources.hook import HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_ADDON, _HELM_CHART = ADDON.ref(RELEASE, RELEASE), HELM_CHART.ref(RELEASE, RELEASE)
RESTARTS = "restarts its control plane, and Rancher pauses"
_BUSY = "an existing operation is in progress"
"""The words with which Harvester's webhook refuses any edit until the last one is done."""


def addon_object(chart: Chart, values: Mapping[str, Any], *, enabled: bool) -> Object:
    spec = {
        "enabled": enabled,
        "repo": chart.source,
        "chart": chart.name,
        "version": chart.version,
        # Harvester compares the text, and restarts the control plane if it differs; so keys are sorted.
        "valuesContent": yaml.safe_dump(dict(values)),
    }
    # Without the label, Harvester refuses to delete it.
    return ADDON.new(RELEASE, RELEASE, labels={"addon.harvesterhci.io/experimental": "true"}, spec=spec)


class AddonLifecycle(SetLifecycle):
    rules = {
        ADDON.kind: {
            "spec.repo": Rule(Level.DISRUPTIVE, RESTARTS),
            f"spec.enabled spec.version spec.valuesContent {DELETED}": ASSESSED,
        }
    }
    """The component's first Guard assesses those, alike for both routes."""

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        if not self.online or not any(member.new and not member.live for member in change.members):
            return
        for other in self.api.list(ADDON):
            if other["spec"]["chart"] == change.members[0].new[0]["spec"]["chart"]:
                yield refusal(
                    str(Ref.of(other)), "has the same chart, and Harvester allows one; use `route: chart`"
                )
        if self.api.get(_HELM_CHART):
            yield refusal(str(_HELM_CHART), "exists already, and the addon would wait for it; delete it")

    def write(self, change: MemberChange, apply: Apply) -> None:
        [addon] = change.new
        tie_to_claim(self.api, RELEASE)
        _when_idle(self.api, self.settings.timeout, lambda: apply(addon, self.api.get(_ADDON)))

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        """Deleting an enabled Addon leaves the uninstall to run unseen, after it has gone."""
        if changes:
            _disable(self.api, {}, self.settings.timeout)


def _when_idle(api: "Api", timeout: float, edit: Callable[[], Object | None]) -> Object | None:
    from metalfleet.kube.client.api import ApiError

    def attempt() -> Object | None:
        if is_true(addon := api.get(_ADDON), "InProgress"):
            raise Pending(f"it is at {dig(addon, 'status', 'status')}")
        try:
            return edit()
        except ApiError as error:
            if _BUSY in str(error):
                raise Pending(_BUSY) from None
            raise

    return until("the addon to accept an edit", timeout, attempt)


def _disable(api: "Api", spec: Mapping[str, Any], timeout: float) -> None:
    tie_to_claim(api, RELEASE)
    _when_idle(api, timeout, lambda: api.patch(_ADDON, {"spec": {**spec, "enabled": False}}))
    until("the addon to be disabled", timeout, lambda: _is_disabled(api))


def _is_disabled(api: "Api") -> None:
    addon = api.get(_ADDON)
    status = dig(addon, "status", "status", default="")
    if api.get(_HELM_CHART) or status not in ("", "AddonDisabled") or is_true(addon, "InProgress"):
        raise Pending(f"it is at {status}")


def _is_stuck(addon: Object | None) -> bool:
    return is_true(addon, "OperationFailed")


def _is_as_declared(api: "Api", spec: Object) -> None:
    """Harvester's status has no generation and can be that of the last edit, so the HelmChart is read too."""
    # In this order, since Harvester marks the Addon as in progress before it writes the HelmChart.
    chart, addon = api.get(_HELM_CHART), api.get(_ADDON)
    if addon is None:
        raise Failure(f"{_ADDON} was deleted by hand; apply `enabled: false`, then enable it again")
    if not spec["enabled"]:
        _is_disabled(api)
        return
    status = dig(addon, "status", "status")
    if any(dig(chart, "spec", key) != spec[key] for key in ("repo", "version", "valuesContent")):
        raise Pending("Harvester has not taken up the settings")
    if status != "AddonDeploySuccessful" or not is_true(addon, "Completed") or is_true(addon, "InProgress"):
        raise Pending(f"it is at {status}")


class Deployment(Settings):
    spec: Object
    timeout: int
    delete_on_removal: bool

    def shown(self) -> dict[str, Any]:
        """The Addon and the volume show the same."""
        return {}


class DeployHook(HookLifecycle):
    """Waits for the Addon. One that has failed ignores edits, so it is disabled and enabled again, once."""

    settings: Deployment

    def on_apply(self) -> list[str]:
        return [f"patches {_ADDON} if it is not as declared, and turns it off and on if it has failed", TIES]

    def assess(self, change: Change[Deployment]) -> Iterable[Consequence]:
        repairs = self.online and change.new and change.new.spec["enabled"]
        return _recovery(self.api, may_delete=self.settings.delete_on_removal) if repairs else ()

    def verify(self) -> None:
        _is_as_declared(self.api, self.settings.spec)

    def apply(self) -> None:
        _converge(self.api, self.settings)


class HandOver(Settings):
    timeout: int
    delete_on_removal: bool

    def shown(self) -> dict[str, Any]:
        return {}


class HandOverHook(HookLifecycle):
    """Clears the way for the chart. Pulumi would delete the Addon only afterwards, and uninstall the chart with it."""

    settings: HandOver

    def on_apply(self) -> list[str]:
        return [f"disables {_ADDON} if metalfleet made it", TIES]

    @property
    def _is_due(self) -> bool:
        addon = self.api.get(_ADDON)
        return bool(label(addon, OWNER) and (dig(addon, "spec", "enabled") or self.api.get(_HELM_CHART)))

    def assess(self, change: Change[HandOver]) -> Iterable[Consequence]:
        is_due = change.new and self.online and self._is_due
        return inner_losses(self.api, RELEASE, may_delete=self.settings.delete_on_removal) if is_due else ()

    def verify(self) -> None:
        if self._is_due:
            raise Pending(f"{_ADDON} is still enabled")

    def apply(self) -> None:
        if self._is_due:
            _disable(self.api, {}, self.settings.timeout)


def is_still_in_charge(api: "Api") -> bool:
    """Whether a move to the chart has stopped before it installed anything, and so can be taken back."""
    return bool(api.get(_ADDON) and (api.get(_HELM_CHART) or not history(api, RELEASE, RELEASE)))


def _converge(api: "Api", settings: Deployment) -> None:
    spec, timeout = settings.spec, settings.timeout
    if not spec["enabled"]:
        _disable(api, spec, timeout)
        return
    addon = api.get(_ADDON)
    if edited := addon and addon["spec"] != {**addon["spec"], **spec}:
        # Somebody else's edit may yet fail.
        addon = _when_idle(api, timeout, lambda: api.get(_ADDON))
    if _is_stuck(addon):
        refuse(_recovery(api, may_delete=settings.delete_on_removal))
        say("the addon has failed; disabling and enabling it, which keeps Rancher's data")
        _disable(api, spec, timeout)
    if edited or _is_stuck(addon):
        _when_idle(api, timeout, lambda: api.patch(_ADDON, {"spec": spec}))
    log = ""

    def deployed() -> None:
        nonlocal log
        # The pod is deleted with its last attempt, and Harvester reports only the Job's name.
        log = _job_log(api) or log
        if _is_stuck(live := api.get(_ADDON)):
            raise Failure(
                f"the addon failed: {condition(live, 'OperationFailed').get('message')}\n"
                f"{log or 'Its log has gone with the pod.'}\n"
                "Mend the cause and run `pulumi up` again. Until then, Harvester cannot be upgraded"
            )
        _is_as_declared(api, spec)

    until("the addon", timeout, deployed)


def _job_log(api: "Api") -> str:
    for pod in api.list(POD, RELEASE, labels=JOB_PODS):
        restarted = any(each["restartCount"] for each in dig(pod, "status", "containerStatuses", default=[]))
        lines = api.log(Ref.of(pod), lines=40, previous=restarted).splitlines()
        # The script traces its own commands, each after a plus sign.
        if said := [line for line in lines if line.strip() and not line.startswith("+")]:
            return "\n".join(said[-10:])
    return ""


def _recovery(api: "Api", *, may_delete: bool) -> Iterator[Consequence]:
    """What `_converge` will do to an Addon that has failed."""
    if _is_stuck(api.get(_ADDON)):
        yield Consequence(Level.DISRUPTIVE, "has failed, so it is reinstalled with its data", str(_ADDON))
        yield from inner_losses(api, RELEASE, may_delete=may_delete)
