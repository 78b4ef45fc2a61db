"""A Helm release between two small resources that give it what the provider's own lacks.

The claim comes first. It refuses a release that is somebody else's or an unsafe change of version, and
unsticks one that a killed run left pending. The receipt comes last. It notes that Pulumi saw the revision
finish and, being deleted first, decides whether the uninstall may remove anything.
"""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pulumi
from pulumi import dynamic

from metalfleet.catalog.console import say
from metalfleet.kube.consequence import Consequence, Level, refusal
from metalfleet.kube.dynamic import Inputs, Provider, client, deleting_client, resumed
from metalfleet.kube.helm_records import Record, history
from metalfleet.kube.objects import label
from metalfleet.kube.ownership import OWNER
from metalfleet.kube.upgrades import Versioned

if TYPE_CHECKING:
    from metalfleet.kube.api import Api

_FINISHED = "metalfleet.io/finished"
"""Label: the revision's number, since Helm copies labels to the next revision."""


class Claim(dynamic.Resource, module="metalfleet", name="ReleaseClaim"):
    version: pulumi.Output[str]
    description: pulumi.Output[str]
    """Changes when the release must be applied again although its settings have not."""
    adopted: pulumi.Output[bool]

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(ClaimProvider(), name, {**inputs, "description": None, "adopted": None}, opts)


class Receipt(dynamic.Resource, module="metalfleet", name="ReleaseReceipt"):
    revision: pulumi.Output[float]

    def __init__(self, name: str, inputs: Inputs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(ReceiptProvider(), name, inputs, opts)


def _history(api: "Api | None", inputs: Inputs) -> list[Record]:
    return history(api, inputs["namespace"], inputs["release"]) if api else []


def _is_finished(record: Record) -> bool:
    return bool(label(record.secret, _FINISHED) == record.revision)


def _is_unfinished(records: Sequence[Record]) -> bool:
    return bool(records) and not (_is_finished(records[-1]) and records[-1].status == "deployed")


def _is_ours(records: Sequence[Record], inputs: Inputs) -> bool:
    return any(label(record.secret, OWNER) == inputs["owner"] for record in records)


def _version(inputs: Inputs) -> Versioned:
    return Versioned(**json.loads(inputs["version"]))


class ClaimProvider(Provider):
    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        again = bool(olds) and ("drift" in olds or _is_unfinished(_history(api, news)))
        return resumed(olds, news, again)

    def read(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        from metalfleet.kube.release_drift import release_drift

        api, props = client(props), {key: value for key, value in props.items() if key != "drift"}
        for record in _history(api, props)[-1:]:
            if record.status == "deployed" and (found := release_drift(api, record)):
                props["drift"] = found
        inputs = {key: value for key, value in props.items() if key not in ("description", "adopted")}
        return dynamic.ReadResult(id_, props, inputs)

    def consequences(self, olds: Inputs, news: Inputs, api: "Api | None" = None) -> Iterator[Consequence]:
        if not news:
            return
        subject, version = f"Helm release {news['namespace']}/{news['release']}", _version(news)
        records = _history(api, news)
        if records and not olds and not _is_ours(records, news):
            if any(label(record.secret, OWNER) for record in records):
                lost = f"if that stack's state is lost, delete the label {OWNER} from its Helm Secrets"
                yield refusal(
                    subject,
                    "belongs to another stack, or its cluster was renamed in this one; put the name back, "
                    f"or {lost if news['adopt'] else news['ifExists']}",
                )
                return
            if not news["adopt"]:
                yield refusal(subject, f"exists already; {news['ifExists']}")
                return
        # The last revision that worked counts, so that a failed upgrade can be reverted but not leapt over.
        worked = [record for record in records if record.status == "deployed" or _is_finished(record)]
        current = _version(olds).value if olds and api is None else None
        if worked:
            current = worked[-1].content()["chart"]["metadata"]["version"]
        yield from version.refusals(current)
        if current and current.removeprefix("v") != version.value.removeprefix("v"):
            level = Level.IRREVERSIBLE if version.one_minor or version.forward_only else Level.DISRUPTIVE
            yield Consequence(level, f"restarts to go from {current} to {version.value}", subject)

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        api = client(news)
        records = _history(api, news)
        never_finished = not olds or not any(map(_is_finished, records))
        if records and (never_finished or records[-1].status != "deployed"):
            # Helm both installs over a failed revision and upgrades from one, and keeps its objects.
            records[-1].rewrite(api, {"info": {"status": "failed"}})
        count = int(news.get("resumed", 0))
        return {
            "adopted": olds.get("adopted", bool(records) and not _is_ours(records, news)),
            "description": f"Applied by metalfleet{f' (resumed {count})' if count else ''}",
        }


class ReceiptProvider(Provider):
    def reads_cluster(self, news: Inputs) -> bool:
        return False

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        api = client(news)
        for record in _history(api, news)[-1:]:
            record.mark(api, {OWNER: news["owner"], _FINISHED: record.revision})
        return {}

    def delete(self, _id: str, _props: Inputs) -> None:
        from metalfleet.kube.set_writer import still_needed

        api = deleting_client(_props)
        records = _history(api, _props)
        if _props["retained"]:
            for record in records:
                record.mark(api, {OWNER: None, _FINISHED: None})
            return
        users = still_needed(api, _props["neededWhile"])
        if records and (users or _props["adopted"]):
            reason = f"it still serves {users}" if users else "it was adopted"
            say(f"{_props['release']} stays on the cluster, since {reason}")
            # Pulumi cannot be told to spare a release this late, but Helm removes only what its record lists.
            records[-1].rewrite(api, {"manifest": "", "hooks": []})
