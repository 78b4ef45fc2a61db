"""A Helm release that Helm's own program installs.

Unlike pulumi-kubernetes' release, it can be left for a later run while its site is down, and dropped with a dead one.
Helm's record on the cluster is its ledger.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pulumi
from pulumi import dynamic

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal, unjudged
from metalfleet.base.errors import Failure
from metalfleet.base.masking import maskable
from metalfleet.base.versions import Versioned
from metalfleet.catalog.artifacts import Chart
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.kept_objects import keep_on_uninstall, keep_on_upgrade
from metalfleet.kube.apply.ownership import ADOPTED, OWNER, Owner
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.client.helm_records import HelmRecord, history
from metalfleet.kube.client.polling import fetch
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.manifests import claims_lost_with
from metalfleet.kube.objects import VOLUME_CLAIM, Object, Ref, dig, label, without_none
from metalfleet.kube.resources.guard import GuardLifecycle, lifecycle_of, secrets_of
from metalfleet.kube.resources.hook import scrubbing
from metalfleet.kube.resources.provider import FAILURE, BaseProvider, Resource, known, resumed
from metalfleet.kube.resources.release import adoption
from metalfleet.kube.resources.release_lifecycle import HELM_RELEASE, ReleaseLifecycle, ReleaseSettings
from metalfleet.kube.resources.state import release_subject

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_APPLIED = "metalfleet.io/applied"
"""Label on a revision that worked: its number, since Helm copies labels to the next, and a digest of its settings."""
_FAILED = "no"
"""Its value after a failure that Pulumi has saved."""
_TIMEOUT = 600


class HelmSettings(Settings):
    release: str
    namespace: str
    chart: str
    version: str
    repository: str | None = None
    archive: str | None = None
    """The chart's path in the bundle, in place of a repository."""
    values: dict[str, Any] = {}
    adopt: bool = False
    waits: bool = True
    timeout: int = _TIMEOUT

    @property
    def subject(self) -> str:
        return release_subject(self.namespace, self.release)

    def location(self) -> tuple[str, str | None]:
        """The chart and the repository to give to Helm. It may download the chart."""
        from metalfleet.catalog.charts import located

        return (
            (self.archive, None)
            if self.archive
            else located(Chart(self.chart, self.version, str(self.repository)))
        )

    def as_release(self) -> ReleaseSettings:
        return ReleaseSettings(
            chart=self.chart,
            source=self.repository or self.archive,
            version=Versioned(f"{self.subject}: chart.version", self.version, self.version),
            values=self.values,
        )

    def mark(self, record: HelmRecord) -> str:
        content = [self.chart, self.version, self.repository, self.archive, self.values]
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        return f"{record.revision}-{digest[:32]}"

    def is_applied(self, records: Sequence[HelmRecord]) -> bool:
        return any(
            last.status == "deployed" and label(last.secret, _APPLIED) == self.mark(last)
            for last in records[-1:]
        )

    def shown(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, include={"adopt", "waits", "timeout"})


class HelmLifecycle(GuardLifecycle):
    """The provider judges the install, the upgrade and the uninstall. A subclass's `assess` adds to that."""

    settings: HelmSettings

    def objects(self) -> list[Object]:
        own = self.settings
        spec = {"chart": own.archive or own.chart, "repository": own.repository, "version": own.version}
        return [
            HELM_RELEASE.new(own.release, own.namespace, spec=without_none(spec | {"values": own.values}))
        ]


class HelmRelease(Resource, name="HelmRelease", provider="metalfleet.kube.release:HelmProvider"):
    """Declare one with `Cluster.helm`."""

    failure: pulumi.Output[str | None]


def _records(api: "Api | None", inputs: Inputs) -> list[HelmRecord]:
    records = history(api, inputs["namespace"], inputs["release"]) if api else []
    return [] if records and records[-1].status == "uninstalled" else records


def _owner(inputs: Inputs) -> Owner:
    """It differs from the mark on pulumi-kubernetes' releases, whose deletion would uninstall what had moved here."""
    return Owner(inputs["owner"] if known(inputs["owner"]) else "", "helm")


def _has(records: Sequence[HelmRecord], key: str, value: str) -> bool:
    return any(label(record.secret, key) == value for record in records)


def _settings(inputs: Inputs) -> HelmSettings:
    settings: HelmSettings = lifecycle_of(inputs, None).settings
    return settings


def _trespass(records: Sequence[HelmRecord], owner: Owner, new: HelmSettings) -> Iterator[Consequence]:
    if not records or _has(records, OWNER, owner.mark):
        return
    if any(owner.same_stack(record.secret) for record in records):
        reason = "is another component's; remove it there with one `up`, and add it here with the next"
    elif any(label(record.secret, OWNER) for record in records):
        reason = (
            "belongs to another stack; remove it there, or if that stack's state is lost, "
            "run `metalfleet reclaim` on it"
        )
    elif not new.adopt:
        reason = "exists already; set `adopt: true` to manage it"
    else:
        return
    yield refusal(new.subject, reason)


def _installed(records: Sequence[HelmRecord], old: HelmSettings | None) -> ReleaseSettings:
    """The last revision, even one that failed: its objects are the ones on the cluster."""
    content = records[-1].content()
    chart, version = (content["chart"]["metadata"][key] for key in ("name", "version"))
    return ReleaseSettings(
        chart=chart,
        source=old and old.as_release().source,
        version=Versioned("version", version, version),
        values=content.get("config") or {},
    )


def _uninstalled(records: Sequence[HelmRecord], subject: str) -> Iterator[Consequence]:
    from metalfleet.kube.apply.release_drift import objects_in

    yield Consequence(Level.DISRUPTIVE, "is uninstalled; its volumes and CRDs stay", subject)
    for obj in (obj for record in records[-1:] for obj in objects_in(record)):
        yield from claims_lost_with(obj, subject)
    hooks = [
        each["name"]
        for record in records[-1:]
        for each in record.content().get("hooks") or ()
        if {"pre-delete", "post-delete"} & {*each["events"]}
    ]
    if hooks:
        yield unjudged(subject, [f"running the chart's uninstall hooks {abbreviate(hooks, 3)}"])


def is_unsaved(api: "Api", inputs: Inputs) -> bool:
    """Whether this stack began to install the release, and no attempt has come to an end."""
    records = _records(api, inputs)
    has_ended = any(label(record.secret, _APPLIED) for record in records)
    return _has(records, OWNER, _owner(inputs).mark) and not has_ended


def uninstalling(api: "Api", inputs: Inputs) -> Iterator[Consequence]:
    """What `uninstall` does to a release of this stack."""
    if not _has(records := _records(api, inputs), ADOPTED, "true"):
        yield from _uninstalled(records, release_subject(inputs["namespace"], inputs["release"]))


def uninstall(api: "Api", inputs: Inputs, timeout: int = _TIMEOUT) -> None:
    """A release that was adopted only loses its marks."""
    from metalfleet.kube.apply import helm

    records, namespace, release = _records(api, inputs), inputs["namespace"], inputs["release"]
    if not _has(records, OWNER, _owner(inputs).mark):
        return
    if _has(records, ADOPTED, "true"):
        for record in records:
            record.mark(api, dict.fromkeys((OWNER, ADOPTED, _APPLIED)))
        return
    keep_on_uninstall(api, records[-1])
    command = ("uninstall", f"--namespace={namespace}", "--", release)
    helm.run(release_subject(namespace, release), inputs, *command, timeout=timeout)


class HelmReleaseProvider(BaseProvider):
    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        return resumed(olds, news, bool(api and olds) and not _settings(olds).is_applied(_records(api, olds)))

    def read_ahead(self, inputs: Inputs, api: "Api") -> None:
        _records(api, inputs)

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterator[Consequence]:
        old, new = (_settings(each) if each else None for each in (olds, news))
        records, owner = _records(api, news or olds), _owner(news or olds)
        is_ours = _has(records, OWNER, owner.mark)
        if new is None:
            assert old
            if not ((is_ours and not _has(records, ADOPTED, "true")) if api else not old.adopt):
                return
            yield from _uninstalled(records, old.subject)
        elif refused := [*_trespass(records, owner, new)]:
            yield from refused
            return
        elif new.is_applied(records) and not olds.get("drift"):
            return
        else:
            yield from self._upgrade(records, old, new, is_ours=is_ours, online=bool(api))
            if olds.get("drift"):
                effect = "is upgraded to undo hand edits, which may restart it"
                yield Consequence(Level.DISRUPTIVE, effect, new.subject)
        with scrubbing(maskable(secrets_of(news or olds))):
            yield from lifecycle_of(news or olds, api).assess(Change(old, new))

    def _upgrade(
        self,
        records: Sequence[HelmRecord],
        old: HelmSettings | None,
        new: HelmSettings,
        *,
        is_ours: bool,
        online: bool,
    ) -> Iterator[Consequence]:
        lifecycle = ReleaseLifecycle(new.as_release(), None)
        if records and not is_ours:
            yield adoption(records[-1], lifecycle.settings, new.subject)
            installed = _installed(records, None).model_copy(update={"values": new.values})
            yield from lifecycle.upgrade(new.subject, installed)
        elif records:
            yield from lifecycle.upgrade(new.subject, _installed(records, old))
            if old == new:
                effect = "is upgraded again, as its last revision failed or was made by hand"
                yield Consequence(Level.NOTICE, effect, new.subject)
        elif old and not online:
            yield from lifecycle.upgrade(new.subject, old.as_release())
        else:
            yield Consequence(
                Level.NOTICE, f"is installed from the chart {new.chart} {new.version}", new.subject
            )

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        from metalfleet.kube.apply import helm

        api, new, owner = writing_client(news), _settings(news), _owner(news)
        records = _records(api, news)
        refuse(_trespass(records, owner, new))
        if new.is_applied(records) and not olds.get("drift"):
            return {}
        is_adopted = bool(records) and (
            _has(records, ADOPTED, "true") or not _has(records, OWNER, owner.mark)
        )
        keep_on_upgrade(api, [*(each for each in records[:-1] if each.status == "deployed"), *records[-1:]])
        if records and records[-1].status not in ("deployed", "failed"):
            # A killed run left it pending, and Helm would take that for another run under way.
            records[-1].rewrite(api, {"info": {"status": "failed"}})
        chart, repository = new.location()
        flags = {
            "namespace": new.namespace,
            "repo": repository,
            "version": new.version,
            "values": "-",
            "history-max": 10,
            "labels": f"{OWNER}={owner.mark}" + f",{ADOPTED}=true" * is_adopted,
        }
        command = ["upgrade", "--install", "--create-namespace", "--reset-values"]
        command += [f"--{key}={value}" for key, value in without_none(flags).items()]
        command += [*helm.upgrade_flags(waits=new.waits), "--", new.release, chart]
        with scrubbing(maskable(secrets_of(news))):
            try:
                helm.run(new.subject, news, *command, timeout=new.timeout, stdin=json.dumps(new.values))
            except Failure as failure:
                raise Failure("; ".join([str(failure), *_not_ready(api, news)])) from None
        for record in _records(api, news)[-1:]:
            record.mark(api, {_APPLIED: new.mark(record)})
        return {}

    def mark_unfinished(self, news: Inputs) -> None:
        api = writing_client(news)
        for record in _records(api, news)[-1:]:
            if label(record.secret, OWNER) == _owner(news).mark:
                record.mark(api, {_APPLIED: _FAILED})

    def remove(self, id_: str, props: Inputs) -> None:
        api = writing_client(props)
        refuse(self.consequences(props, {}, api))
        with scrubbing(maskable(secrets_of(props))):
            uninstall(api, props, _settings(props).timeout)

    def observe(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        from metalfleet.kube.apply.release_drift import release_drift

        api = self.reading_client(props)
        props = {key: value for key, value in props.items() if key != "drift"}
        for record in _records(api, props)[-1:]:
            if record.status == "deployed" and (found := release_drift(api, record)):
                props["drift"] = found
        return dynamic.ReadResult(id_, props, {key: value for key, value in props.items() if key != FAILURE})


def _not_ready(api: "Api", inputs: Inputs) -> Iterator[str]:
    """Helm may say no more than that its time ran out."""
    from metalfleet.kube.apply.release_drift import objects_in, workload_states

    for record in _records(api.impatient(), inputs)[-1:]:
        states = workload_states(api, record)
        yield from (f"{name} is {state}" for name, state in states.items() if not state.done)
        claims = fetch(api, (Ref.of(obj) for obj in objects_in(record) if obj["kind"] == VOLUME_CLAIM.kind))
        yield from (
            f"{ref} is not bound" for ref, each in claims.items() if dig(each, "status", "phase") != "Bound"
        )
