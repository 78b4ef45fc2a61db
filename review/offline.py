"""Plays the engine's part between two environments, with no cluster and no state."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.common.fields import Ciphertext, leaves
from metalfleet.kube.apply.consequence_report import Located
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.resources.object_set import ObjectSetProvider
from metalfleet.kube.resources.state import ResourceRecord, provider_of
from metalfleet.review.changes import changes_in, counted
from metalfleet.review.fields import differences
from metalfleet.review.graph import mermaid
from metalfleet.review.model import Change, Review, in_order
from metalfleet.review.raw_config_diff import RawConfig, unseen_edits
from metalfleet.review.steps import EngineStep, unchecked
from metalfleet.stacks import certificates
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.mock_run import run_with_mocks
from metalfleet.stacks.names import former_name

_ALWAYS_UNKNOWN = (
    "Whether the base is what was last applied: this review takes it to be, with no drift or unfinished run.",
    "What only a cluster can tell, such as which hosts are in use and what exists already. A real preview "
    "may refuse more.",
    "What a change to the program, or to the version of metalfleet, does: only settings and the files that "
    "they name were compared.",
)


@dataclass
class Side:
    environment: Environment
    resources: dict[str, ResourceRecord] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """The manifests that were not at hand."""
    raw_config: RawConfig = field(default_factory=dict)
    uses_esc: bool = False


def aliased(old: Environment, new: Environment) -> Environment:
    """`old` with the names that the engine would follow by alias, so that naming a component removes nothing."""
    were, are = ({each.name for each in side.components} for side in (old, new))
    heirs = {(each.key, former_name(new, each)): each for each in new.components if each.name not in were}
    entries = [
        entry.model_copy(update={"name": heir.name, "renamed_from": heir.renamed_from})
        if entry.name not in are and (heir := heirs.get((entry.key, entry.name)))
        else entry
        for entry in old.components
    ]
    with suppress(Failure):
        return replace(old, components=entries)
    return old


def declare(environment: Environment) -> Side:
    site = StackBuilder(environment, fetch=False)
    resources = {each.urn: replace(each, inputs=_given(each)) for each in run_with_mocks(site.build)}
    return Side(environment, resources, [f"{each.name} {each.version}" for each in site.sources.skipped])


def _given(resource: ResourceRecord) -> Inputs:
    """As a provider gets them. Only the secret half is revealed: it is compared, and never shown."""
    inputs = {key: value for key, value in resource.inputs.items() if value is not None}
    if provider_of(resource) and isinstance(secrets := inputs.get("secrets"), SecretStr):
        inputs["secrets"] = secrets.get_secret_value()
    return inputs


def compared(before: Side, after: Side, stack: str) -> Review:
    steps: list[EngineStep] = []
    found: list[Located] = []
    for urn in {**before.resources, **after.resources}:
        old, new = before.resources.get(urn), after.resources.get(urn)
        olds, news = (dict(each.inputs) if each else {} for each in (old, new))
        if old and new:
            news = {key: value for key, value in news.items() if key not in new.ignore_changes}
            news |= {key: olds[key] for key in new.ignore_changes if key in olds}
        if provider := provider_of(new or before.resources[urn]):
            if isinstance(provider, ObjectSetProvider):
                # A set notes whose secrets change. Other providers prepare by asking the cluster.
                olds = olds and provider.prepare({}, olds, None)
                news = news and provider.prepare(olds, news, None)
            if news:
                found += [(each, news.get("cluster")) for each in provider.consequences(olds, news)]
            olds, news = provider.to_save(olds), provider.to_save(news)
        differs = frozenset(key for key in {*olds, *news} if olds.get(key) != news.get(key))
        steps.append(
            EngineStep(old and replace(old, inputs=olds), new and replace(new, inputs=news), differs)
        )
    found += unchecked(steps, None)
    found += [(each.notice(), None) for each in certificates.in_settings(after.environment)]
    changes = [
        *changes_in(steps),
        *_other_stacks(before.environment, after.environment),
        *unseen_edits(before.raw_config, after.raw_config, manifests_missing=bool(after.missing)),
    ]
    changes.sort(key=lambda change: change[:4])
    return Review(
        stack,
        in_order(found),
        tuple(changes),
        counted(steps),
        tuple(_unknown(before, after, steps)),
        graph=mermaid(after.environment, changes),
    )


def _other_stacks(old: Environment, new: Environment) -> Iterator[Change]:
    """Only a real preview reads the kubeconfig that another stack puts out."""
    for name in old.clusters.keys() & new.clusters.keys():
        if fields := differences(*(each.clusters[name].to_dict("stack", "output") for each in (old, new))):
            yield Change(f"cluster {name}", "Stack file", name, "change", tuple(fields))


def _unknown(before: Side, after: Side, steps: Sequence[EngineStep]) -> Iterator[str]:
    yield from _ALWAYS_UNKNOWN
    if before.uses_esc or after.uses_esc:
        yield "The settings that Pulumi ESC adds through the stack file's `environment`."
    if missing := sorted({*before.missing, *after.missing}):
        yield f"The objects of {', '.join(missing)}, which were not at hand, and so whether an edit restarts them."
    old, new = (_encrypted(side.environment) for side in (before, after))
    if new:
        yield "What follows from the content of an encrypted value, such as the address in a spoke's kubeconfig."
    if old - new and new - old:
        yield "Whether an encrypted value has changed or was only encrypted anew. It counts as changed."
    if any(step.action == "change" and "kubeconfig" in step.differs for step in steps):
        yield "Whether the new kubeconfig leads to the same cluster. If it does not, `up` refuses."
    hidden = [
        step.new.name
        for step in steps
        if step.new and not isinstance(step.new.inputs.get("secrets", ""), str)
    ]
    if hidden and old != new:
        yield f"Whether the secrets of {', '.join(hidden)} change, as some of them come from a cluster."


def _encrypted(environment: Environment) -> set[str]:
    settings = [each.to_dict() for each in (*environment.components, *environment.clusters.values())]
    return {value.get_secret_value() for _, value in leaves(settings) if isinstance(value, Ciphertext)}
