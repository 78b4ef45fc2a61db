"""Waits for a signal from a cluster, and returns what a controller wrote. It only reads."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import pulumi
from pulumi import dynamic
from pydantic import SecretStr

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.consequence_report import report_unknown
from metalfleet.kube.apply.lifecycle import Removal
from metalfleet.kube.apply.packed import unpack
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.client.polling import until
from metalfleet.kube.ids import id_of, load
from metalfleet.kube.lifecycle import Settings, settings_for
from metalfleet.kube.objects import without_none
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.computed import outputs_in
from metalfleet.kube.resources.guard import secrets_of
from metalfleet.kube.resources.hook import HookProvider, scrubbing
from metalfleet.kube.resources.packing import pack, secret_payload
from metalfleet.kube.resources.provider import BaseProvider, Resource, known, resumed
from metalfleet.kube.resources.released_inputs import is_hook
from metalfleet.kube.resources.state import ResourceRecord

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

S = TypeVar("S", bound=Settings)
Probe = Callable[["Api", S], Mapping[str, Any] | None]
"""Raises `Pending` to be asked again and `Failure` to end early; else returns its findings, if any.

It must be a function at the top level of its module, and annotate its second parameter.
A finding that is a `SecretStr` stays secret.
"""


class Wait(Resource, name="Wait", provider="metalfleet.kube.wait:WaitProvider"):
    """Declare one with `Cluster.wait`."""

    found: pulumi.Output[str]
    confided: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        probe: Probe[Any],
        params: Settings,
        inputs: Inputs,
        opts: pulumi.ResourceOptions,
    ) -> None:
        public, hidden = pack(params.saved())
        secrets = secret_payload({"params": hidden})
        if late := [each.output for each in outputs_in([public, hidden])]:
            # So that no preview probes with a stand-in.
            secrets = pulumi.Output.all(secrets, *late).apply(lambda known: known[0])
        inputs = {
            **inputs,
            "probe": id_of(probe),
            "params": public,
            "secrets": secrets,
            "found": None,
            "confided": None,
        }
        secret = pulumi.ResourceOptions(additional_secret_outputs=["confided"])
        super().__init__(name, inputs, pulumi.ResourceOptions.merge(opts, secret))

    def value(self, key: str) -> pulumi.Output[Any]:
        return self.found.apply(lambda text: json.loads(text)[key])

    def secret(self, key: str) -> pulumi.Output[str]:
        return pulumi.Output.secret(self.confided.apply(lambda text: str(json.loads(text)[key])))


class WaitProvider(BaseProvider):
    def reads_cluster(self, news: Inputs) -> bool:
        return is_hook(news)

    def prepare(self, olds: Inputs, news: Inputs, api: "Api | None") -> Inputs:
        if not news.get("recheck"):
            return news
        seen, failed = olds.get("seen"), False
        if all(map(known, news.values())) and not sites.why_down(news.get(sites.DOWN)):
            try:
                found = _run(news["recheck"], news, self.reading_client(news), 0)
                seen = hashlib.sha256(json.dumps(_findings(found)).encode()).hexdigest() if found else None
                for site, why in found.get(sites.DOWN, {}).items():
                    say(f"warning: cluster {site} {why}")
                    report_unknown(f"What cluster {site} does, as it {why}.")
            except Failure:
                failed = True
        return resumed(olds, {**news, **without_none({"seen": seen})}, bool(olds) and failed)

    def apply(self, olds: Inputs, news: Inputs) -> Inputs:
        return _findings(_run(news["probe"], news, writing_client(news), news["timeout"]))

    def removal(self, resource: ResourceRecord, api: "Api | None", declared: Collection[str]) -> Removal:
        return HookProvider().removal(resource, api, declared) if is_hook(resource.inputs) else Removal([])

    def remove(self, id_: str, props: Inputs) -> None:
        if is_hook(props):
            HookProvider().remove(id_, props)

    def observe(self, id_: str, props: Inputs) -> dynamic.ReadResult:
        if props.get("reread"):
            with suppress(Failure):
                props = {**props, **_findings(_run(props["probe"], props, self.reading_client(props), 0))}
        return dynamic.ReadResult(id_, props)


def ask(probe: str, inputs: Inputs, api: "Api") -> Mapping[str, Any]:
    """Call a probe once, with the parameters of a Wait."""
    from metalfleet.kube.client.read_only import ReadOnlyApi

    with scrubbing(hidden := secrets_of(inputs)):
        return load(probe)(ReadOnlyApi(api), settings_for(probe, 1, unpack(inputs["params"], hidden))) or {}


def _run(probe: str, inputs: Inputs, api: "Api", timeout: float) -> Mapping[str, Any]:
    return until(inputs["what"], timeout, lambda: ask(probe, inputs, api))


def _findings(values: Mapping[str, Any]) -> Inputs:
    secrets = {key: value.get_secret_value() for key, value in values.items() if isinstance(value, SecretStr)}
    public = {key: value for key, value in values.items() if key not in secrets}
    return {"found": json.dumps(public, sort_keys=True), "confided": json.dumps(secrets, sort_keys=True)}
