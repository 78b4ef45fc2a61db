"""A Helm release between two small resources that give it what the provider's own lacks.

The precheck comes first. It refuses a release that is somebody else's or an unsafe change of version, and
unsticks one that a killed run left pending. The finalizer comes last. It notes that Pulumi saw the revision
finish and, being deleted first, decides whether the uninstall may remove anything.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import pulumi
from pulumi import dynamic

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.console import say
from metalfleet.base.versions import Versioned
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.ownership import ADOPTED, OWNER
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.client.helm_records import HelmRecord, history
from metalfleet.kube.edits import changed
from metalfleet.kube.objects import dig, label
from metalfleet.kube.resources.guard import lifecycle_of
from metalfleet.kube.resources.provider import BaseProvider, Resource, known, resumed
from metalfleet.kube.resources.reclaiming import Reclaim
from metalfleet.kube.resources.release_lifecycle import ReleaseSettings
from metalfleet.kube.resources.state import RELEASE, ResourceRecord, release_subject

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_FINISHED = "metalfleet.io/finished"
"""Label: the revision's number, since Helm copies labels to the next revision."""
_WORKED = ("Install complete", "Upgrade complete")
NOT_REPLACEABLE = "cannot be replaced, since Pulumi would uninstall the release once the new copy is in place"


class ReleasePrecheck(Resource, name="ReleaseClaim", provider="metalfleet.kube.release:ClaimProvider"):
    version: pulumi.Output[str]
    description: pulumi.Output[str]
    """Changes when the release must be applied again although its settings have not."""
    adopted: pulumi.Output[bool]

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(name, {**inputs, "description": None, "adopted": None}, opts)


class ReleaseFinalizer(Resource, name="ReleaseReceipt", provider="metalfleet.kube.release:ReceiptProvider"):
    revision: pulumi.Output[float]


def _history(api: "Api | None", inputs: Inputs) -> list[HelmRecord]:
    return history(api, inputs["namespace"], inputs["release"]) if api else []


def _is_finished(record: HelmRecord) -> bool:
    return bool(label(record.secret, _FINISHED) == record.revision)


def _is_unfinished(records: Sequence[HelmRecord]) -> bool:
    return bool(records) and not (_is_finished(records[-1]) and records[-1].status == "deployed")


def _is_ours(records: Sequence[HelmRecord], inputs: Inputs) -> bool:
    return any(label(record.secret, OWNER) == inputs["owner"] for record in records)


def _was_there_first(records: Sequence[HelmRecord], inputs: Inputs) -> bool:
    """Helm forgets old revisions, so the finalizer also labels the later ones of an adopted release."""
    if not _is_ours(records, inputs):
        return bool(records)
    # A failed install of ours has no owner either, and Helm describes it by its error.
    theirs = (each.content()["info"].get("description") for each in records if not label(each.secret, OWNER))
    return any(label(each.secret, ADOPTED) for each in records) or any(each in _WORKED for each in theirs)


def _trespass(records: Sequence[HelmRecord], olds: Inputs, news: Inputs) -> str | None:
    """Why the release that is there may not be touched. Another stack may have won the race to install it."""
    if not records or _is_ours(records, news if known(news["owner"]) or not olds else olds):
        return None
    if any(label(record.secret, OWNER) for record in records):
        lost = "run `metalfleet reclaim` if that stack's state is lost"
        return (
            "belongs to another stack, or its cluster was renamed in this one; put the name back, "
            f"or {lost}" + ("" if news["adopt"] else f", or {news['ifExists']}")
        )
    return None if olds or news["adopt"] else f"exists already; {news['ifExists']}"


def _subject(inputs: Inputs) -> str:
    return release_subject(inputs["namespace"], inputs["release"])


def _is_release(resource: ResourceRecord, inputs: Inputs) -> bool:
    return resource.type == RELEASE and resource.name == "{cluster}/{namespace}/{release}".format_map(inputs)


def adoption(record: HelmRecord, declared: ReleaseSettings, subject: str) -> Consequence:
    paths = sorted(
        path for path, _, _ in changed(record.content().get("config") or None, declared.values or None)
    )
    values = f"changes its values {abbreviate(paths, 20)}" if paths else "keeps its values"
    effect = f"is adopted by an upgrade, which {values}, undoes hand edits and may restart it"
    return Consequence(Level.DISRUPTIVE, effect, subject)


class PrecheckProvider(BaseProvider):
    unsaved = (*BaseProvider.unsaved, "rules", "settings", "secrets")
    """Helm's record holds the values, and saving them here would update this resource with each."""

    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        records = _history(api, news) if olds else []
        return resumed(olds, news, "drift" in olds or _is_unfinished(records) or self._is_lost(records, news))

    def _saved(self, inputs: Inputs) -> list[ResourceRecord]:
        return [each for each in (self.run.before.values() if self.run else ()) if _is_release(each, inputs)]

    def _is_lost(self, records: Sequence[HelmRecord], inputs: Inputs) -> bool:
        """Whether the release is in order but not in the state. A refresh against another cluster drops it."""
        return bool(self.run and records and not _is_unfinished(records) and not self._saved(inputs))

    def observe(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        from metalfleet.kube.apply.release_drift import release_drift

        api = self.reading_client(props)
        props = {key: value for key, value in props.items() if key != "drift"}
        for record in _history(api, props)[-1:]:
            if record.status == "deployed" and (found := release_drift(api, record)):
                props["drift"] = found
        inputs = {key: value for key, value in props.items() if key not in ("description", "adopted")}
        return dynamic.ReadResult(id_, props, inputs)

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterator[Consequence]:
        if not news:
            return
        subject, records, lifecycle = _subject(news), _history(api, news), lifecycle_of(news, api)
        if reason := _trespass(records, olds, news):
            yield refusal(subject, reason)
            return
        if records and not olds and not _is_ours(records, news):
            yield adoption(records[-1], lifecycle.settings, subject)
        if any(each.tainted for each in self._saved(news)):
            yield refusal(subject, f"{NOT_REPLACEABLE}; run `pulumi state untaint` on it")
        if olds and self._is_lost(records, news):
            effect = (
                "is missing from Pulumi's state, so it is installed over what is there, which may restart it"
            )
            yield Consequence(Level.DISRUPTIVE, effect, subject)
        if olds.get("drift"):
            yield Consequence(
                Level.DISRUPTIVE, "is upgraded to undo hand edits, which may restart it", subject
            )
        if old := self._installed(olds, news, records, api):
            yield from lifecycle.upgrade(subject, old)

    def reclaimed(
        self, news: Inputs, api: "Api | None", reclaim: Reclaim
    ) -> tuple[Inputs, Iterable[Consequence]]:
        """Pulumi's provider can only take a release up by installing over it."""
        from metalfleet.kube.apply.release_drift import release_drift

        news, found = super().reclaimed(news, api, reclaim)
        if not (api and _is_ours(records := _history(api, news), news)):
            return news, found
        effect = "is installed again over itself, which runs its chart's install hooks"
        if edits := [*release_drift(api, records[-1]).values()]:
            effect += f", undoes hand edits and may restart it: {abbreviate(edits)}"
        return news, [*found, Consequence(Level.NOTICE, effect, _subject(news))]

    def _installed(
        self, olds: Inputs, news: Inputs, records: Sequence[HelmRecord], api: "Api | None"
    ) -> ReleaseSettings | None:
        """What the release runs with: by Helm's record, else by the other revision, else by the state."""
        saved = next((each.inputs for each in self._saved(news)), {})
        source, values = dig(saved, "repositoryOpts", "repo") or saved.get("chart"), saved.get("values") or {}
        chart = None
        # The last revision that worked counts, so that a failed upgrade can be reverted but not leapt over.
        if worked := [record for record in records if record.status == "deployed" or _is_finished(record)]:
            content = worked[-1].content()
            chart, installed = (content["chart"]["metadata"][key] for key in ("name", "version"))
            version, values = Versioned("version", installed, installed), content.get("config") or {}
            if not (olds or _is_ours(records, news)):
                values = lifecycle_of(news, api).settings.values  # `adoption` has named the difference.
        elif api or not olds:
            return None
        elif "settings" in olds:
            return cast("ReleaseSettings", lifecycle_of(olds, None).settings)
        else:
            version = Versioned(**json.loads(olds["version"]))
        return ReleaseSettings(chart=chart, source=source, version=version, values=values)

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        api = writing_client(news)
        records = _history(api, news)
        if reason := _trespass(records, olds, news):
            refuse([refusal(_subject(news), reason)])
        count = int(news.get("resumed", 0))
        again = not olds or self._is_lost(records, news) or not any(map(_is_finished, records))
        if records and (again or records[-1].status != "deployed"):
            # Helm both installs over a failed revision and upgrades from one, and keeps its objects.
            records[-1].rewrite(api, {"info": {"status": "failed"}})
        return {
            "adopted": olds["adopted"] if "adopted" in olds else _was_there_first(records, news),
            "description": f"Applied by metalfleet{f' (resumed {count})' if count else ''}",
        }


class FinalizerProvider(BaseProvider):
    def reads_cluster(self, news: Inputs) -> bool:
        return False

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        api = writing_client(news)
        for record in _history(api, news)[-1:]:
            adopted = "true" if news.get("adopted") else None
            record.mark(api, {OWNER: news["owner"], _FINISHED: record.revision, ADOPTED: adopted})
        return {}

    def remove(self, id_: str, props: Inputs) -> None:
        from metalfleet.kube.apply.writer import still_needed

        if self.run and not any(_is_release(each, props) for each in self.run.removed):
            return  # `--target` has named the finalizer alone.
        api = writing_client(props)
        records = _history(api, props)
        if props["retained"]:
            for record in records:
                record.mark(api, dict.fromkeys((OWNER, _FINISHED, ADOPTED)))
            return
        users = still_needed(api, props["neededWhile"])
        if records and (users or props["adopted"]):
            reason = f"it still serves {users}" if users else "it was adopted"
            say(f"{props['release']} stays on the cluster, since {reason}")
            # Pulumi cannot be told to spare a release this late, but Helm removes only what its record lists.
            records[-1].rewrite(api, {"manifest": "", "hooks": []})
