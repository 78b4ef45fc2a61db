"""Judges plain settings against those last applied, and fails the preview on a change that is not safe."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pulumi

from metalfleet.base.consequence import Consequence, Level, RefusalError, refusal
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.apply.packed import secrets_in, unpack
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.ids import id_of, load
from metalfleet.kube.lifecycle import Change, Lifecycle, MemberChange, Settings
from metalfleet.kube.objects import Object, Ref
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.component import After, options
from metalfleet.kube.resources.computed import public_json
from metalfleet.kube.resources.packing import pack, secret_payload
from metalfleet.kube.resources.provider import BaseProvider, Resource, program_error
from metalfleet.kube.resources.reclaiming import Declared, Reclaim
from metalfleet.kube.resources.released_inputs import upgraded
from metalfleet.kube.resources.run import DECLARED_AS

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class GuardLifecycle(Lifecycle):
    """A Guard's settings write nothing themselves, so `assess` alone judges them."""

    def objects(self) -> list[Object]:
        """What `render` and reviews show for it, under kinds that no cluster has. `rules` judge their edits."""
        return []

    def recovered(self) -> dict[str, str]:
        """For a reclaim: what the program reads from this Guard's state, as the cluster shows it."""
        return {}

    def health(self) -> dict[str, State]:
        """For `metalfleet status`, by subject. It only reads, and the message of a state that is done is a note."""
        return {}


class OnCluster(Protocol):
    """What a Guard needs of a `Cluster`."""

    @property
    def inputs(self) -> Inputs: ...

    @property
    def access(self) -> pulumi.Resource: ...


def lifecycle_inputs(lifecycle: type[Lifecycle], settings: Settings) -> Inputs:
    public, hidden = pack(settings.saved())
    secrets = secret_payload({"settings": hidden}) if hidden else None
    return {"rules": id_of(lifecycle), "settings": public, "secrets": secrets}


def lifecycle_of(inputs: Inputs, api: "Api | None") -> Any:
    """That of a Guard or a Hook, with the settings that these inputs hold."""
    inputs = upgraded(inputs)
    lifecycle, saved = load(inputs["rules"]), unpack(inputs["settings"], secrets_of(inputs))
    return lifecycle(lifecycle.settings_type().load(saved, inputs["rules"]), api)


def secrets_of(inputs: Inputs) -> list[Any]:
    return next(iter((secrets_in(inputs.get("secrets")) or {}).values()), [])


class Guard(Resource, name="Guard", provider="metalfleet.kube.guard:GuardProvider"):
    """Whatever is declared `after` a Guard does not change while the Guard refuses.

    :param cluster: Gives the lifecycle a client.
    :param force_remove: The sites that may be removed while they do not answer.
    """

    settings: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        lifecycle: type[GuardLifecycle],
        settings: Settings | None = None,
        *,
        parent: pulumi.Resource | None,
        cluster: OnCluster | None = None,
        after: After = (),
        force_remove: Sequence[str] = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        inputs = lifecycle_inputs(lifecycle, settings or Settings()) | (cluster.inputs if cluster else {})
        inputs |= {sites.FORCE_REMOVE: [*force_remove]} if force_remove else {}
        super().__init__(name, inputs, options(parent, [*after, cluster.access if cluster else None], opts))
        # On a site that is down, it keeps its old settings, and so does whatever comes after it there.
        checked = pulumi.Output.all(
            self.settings, public_json(inputs["settings"]), inputs.get(sites.DOWN)
        ).apply(
            lambda known: inputs["settings"] if known[0] == known[1] or sites.why_down(known[2]) else known[0]
        )
        self.extra_dependencies = [require_guard_ran(self, name, checked, inputs["settings"])]


def require_guard_ran(
    guard: pulumi.Resource, name: str, saved: pulumi.Output[str], declared: str
) -> pulumi.Output[pulumi.Resource]:
    """A dependency that fails when `--target` left the guard out although its settings changed."""

    def verify(settings: str) -> pulumi.Resource:
        if settings != declared:
            raise program_error(
                RefusalError(refusal(name, "has not checked this change; run without --target"))
            )
        return guard

    return saved.apply(verify)


class GuardProvider(BaseProvider):
    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> list[Consequence]:
        old, new = (lifecycle_of(each, api) if each else None for each in (olds, news))
        lifecycle: GuardLifecycle = new or lifecycle_of(olds, api)
        was: list[Object] = old.objects() if old else []
        now: list[Object] = new.objects() if new else []
        members = [
            MemberChange(str(Ref.of(obj)), was, now, secrets=secrets_of(olds) + secrets_of(news))
            for obj in (now or was)[-1:]
        ]
        return lifecycle.judge(Change(old and old.settings, new and new.settings, members))

    def listed(self, news: Inputs, api: "Api | None") -> Declared:
        found = lifecycle_of(news, api).recovered() if api else {}
        return Declared(recovered={news[DECLARED_AS].partition("::")[2]: found} if found else {})

    def reclaimed(
        self, news: Inputs, api: "Api | None", reclaim: Reclaim
    ) -> tuple[Inputs, list[Consequence]]:
        """The settings count as applied. What they disagree with on the cluster is still refused."""
        return self.prepare({}, news, api), self.consequences(news, news, api)

    def hold_back(self, olds: Inputs, news: Inputs, down: Mapping[str, str]) -> Inputs:
        """What comes after it on other clusters goes ahead, so what it can refuse without the site it does now."""
        found = self.consequences(sites.as_applied(olds), news)
        refuse(each for each in found if each.level is Level.REFUSED)
        return super().hold_back(olds, news, down)

    def remove(self, id_: str, props: Inputs) -> None:
        refuse(self.consequences(props, {}, writing_client(props) if self.reads_cluster(props) else None))
