"""The model of an environment, and the rules that span its components."""

import pkgutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, Problem, nearest, problems_in, repeats
from metalfleet.components.common import address_plan
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.common.fields import OPAQUE
from metalfleet.stacks import stack_file
from metalfleet.stacks.claims import Owned, clashes
from metalfleet.stacks.component_config import COMPONENTS, ComponentConfig, Topology
from metalfleet.stacks.includes.layered import Layered, resolved
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.shared_config import ClusterArgs, MirrorArgs, SharedConfig
from metalfleet.stacks.stack_file import INCLUDE, PREFIX, SETTINGS_KEY

M = TypeVar("M", bound=Model)


class InvalidEnvironmentError(Failure):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


@dataclass(frozen=True)
class Environment(Topology):
    """Everything that one stack declares. It is valid once constructed."""

    components: Sequence[ComponentConfig] = ()
    clusters: Mapping[str, ClusterArgs] = field(default_factory=dict)
    bundle: str | None = None
    base: Path = Path()
    """The project's folder."""
    bundle_url: str | None = None
    registry: MirrorArgs | None = None
    air_gapped: bool = False
    inside: Sequence[str] = ()
    layers: Layered | None = field(default=None, compare=False, repr=False)
    """For a stack that includes files: where each setting is written."""

    def __post_init__(self) -> None:
        for name in ("components", "inside"):  # So that a list and a tuple give equal environments.
            object.__setattr__(self, name, tuple(getattr(self, name)))
        object.__setattr__(self, "components", tuple(map(self._with_managers_cluster, self.components)))
        if problems := list(self._problems()):
            raise InvalidEnvironmentError(problems)

    def _with_managers_cluster(self, entry: ComponentConfig) -> ComponentConfig:
        """A `manager` that names a metalfleet:rancher, and no cluster, stands for the cluster that it runs on."""
        name = getattr(entry, "manager", None)
        for rancher in self.of_key("rancher"):
            is_placed = rancher.uses()["cluster"] or len(self.clusters) == 1
            if rancher.name == name and is_placed and not (name in self.clusters or self.maker(name)):
                return entry.model_copy(update={"manager": rancher.runs_on(self)})
        return entry

    @classmethod
    def from_file(cls, file: Path) -> Self:
        """With no passphrase: encrypted values stay `Ciphertext`, which is enough to check and to render."""
        return cls.from_config(resolved(stack_file.read(file)["config"], file), Project.of(file).base)

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], base: Path = Path(), opaque: Collection[str] = ()
    ) -> Self:
        """Validate everything, and report every mistake at once.

        :param opaque: The keys that hold a secret at some unknown place.
        """
        config = resolved(config, base / "the settings", Project(base))
        layers = config if isinstance(config, Layered) else None
        problems = list(_unknown_keys(config))

        def parse(model: type[M], data: Any, key: str, path: str) -> M | None:
            before = OPAQUE.set(key in opaque)
            try:
                return model.model_validate(data, context={"base": base})
            except ValidationError as error:
                problems.extend(problem.under(path) for problem in problems_in(error))
                return None
            finally:
                OPAQUE.reset(before)

        shared = {name: config[PREFIX + name] for name in _common_keys() if PREFIX + name in config}
        commons = parse(SharedConfig, shared, "", "")
        entries = []
        for key, location in COMPONENTS.items():
            if PREFIX + key in config:
                value = config[PREFIX + key]
                for index, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
                    path = key if index is None else f"{key}[{index}]"
                    entries.append(parse(pkgutil.resolve_name(location), item, PREFIX + key, path))
        if commons and all(entries):
            try:
                environment = cls(
                    [each for each in entries if each], base=base, layers=layers, **dict(commons)
                )
            except InvalidEnvironmentError as error:
                problems += error.problems
        else:
            problems += _unknown_sole_cluster(config)
        if problems:
            raise InvalidEnvironmentError(problems if layers is None else [*map(layers.located, problems)])
        if layers is not None:
            layers.require_no_shared_secret(environment)
        return environment

    def located(self, problem: Problem) -> Problem:
        """With the file and line, if the stack's settings are spread over several files."""
        return problem if self.layers is None else self.layers.located(problem)

    def seems_lost(self, file: Path) -> bool:
        """No component, and no key of ours in the stack's file to show that they were removed on purpose."""
        return not (self.components or stack_file.has_settings(file))

    def warnings(self) -> list[str]:
        found = (each.under(self.path(entry)) for entry in self.components for each in entry.warnings())
        return [str(self.located(each)) for each in found]

    def unworkable(self) -> Iterator[Problem]:
        """What `check` and `up` refuse. It loads, so that the stack can be compared, refreshed and destroyed."""
        return map(self.located, self._unworkable())

    def _unworkable(self) -> Iterator[Problem]:
        plans = []
        for entry in self.components:
            path = self.path(entry)
            yield from (each.under(path) for each in (*entry.unworkable(), *entry.unworkable_conflicts(self)))
            plans += [each.under(path) for each in entry.address_plans(self)]
            plans.append(Plan(entry.runs_on(self), peers=[link.target for link in entry.links(self)]))
        yield from address_plan.clashes(plans)

    def _problems(self) -> Iterator[Problem]:
        for key in ("bundle", "registry") if self.air_gapped or self.bundle_url else ():
            if getattr(self, key) is None:
                yield Problem(
                    key, f"is required with {PREFIX}{'airGapped' if self.air_gapped else 'bundleUrl'}"
                )
        for index, _ in repeats(entry.name for entry in self.components):
            entry = self.components[index]
            yield Problem(f"{self.path(entry)}.name", f"{entry.name} is taken; give each its own `name`")
        claimed = {entry.name for entry in self.components}
        for entry in (each for each in self.components if each.renamed_from):
            if entry.renamed_from in claimed:
                yield Problem(
                    f"{self.path(entry)}.renamedFrom", f"{entry.renamed_from} is in use; remove this line"
                )
            claimed.add(str(entry.renamed_from))
        known = list(self.clusters)
        for entry in self.components:
            for name in entry.provides():
                if name in known:
                    yield Problem(self.path(entry), f"makes a cluster {name}, but that name is taken")
                known.append(name)
        dangling = [
            problem.under(self.path(entry))
            for entry in self.components
            for problem in _unknown_clusters(entry.uses(), known, len(self.clusters))
        ]
        conflicts = (
            each.under(self.path(entry)) for entry in self.components for each in entry.conflicts(self)
        )
        claims = (
            Owned(each, entry.name, self.path(entry))
            for entry in self.components
            for each in entry.claims(self)
        )
        yield from dangling or [*conflicts, *self._forced_removals()] or clashes([*claims])

    def _forced_removals(self) -> Iterator[Problem]:
        needed = self.needed()
        for entry in self.components:
            for name in sorted({*use.content.force_remove} & needed) if (use := entry.rancher_use()) else ():
                yield Problem(
                    f"{self.path(entry)}.content.forceRemove",
                    f"a component runs on {name}, so it is no site; take it out",
                )


def _common_keys() -> list[str]:
    return [each.alias or name for name, each in SharedConfig.model_fields.items()]


def _unknown_keys(config: Mapping[str, Any]) -> Iterator[Problem]:
    keys = [PREFIX + key for key in (*_common_keys(), *COMPONENTS)]
    for key in config:
        misplaced = PREFIX + key.partition(":")[2] in keys[len(_common_keys()) :]
        if key == SETTINGS_KEY:
            yield Problem(
                key, "the stack is built from models, which are not in this file; review it without --base"
            )
        elif key not in keys and (key.lower().startswith(PREFIX) or misplaced):
            yield Problem(key, f"unknown key; {nearest(key, [*keys, INCLUDE])}")


def _unknown_clusters(uses: Mapping[str, str | None], known: Sequence[str], given: int) -> Iterator[Problem]:
    for setting, name in uses.items():
        if name is None and given != 1:
            yield Problem(setting, f"is required unless {PREFIX}clusters holds exactly one cluster")
        elif name is not None and name not in known:
            manual = ", or set `manual: true` to import it with no kubeconfig" * (".imports[" in setting)
            yield Problem(setting, f"there is no cluster {name}; {nearest(name, known)}{manual}")


def _unknown_sole_cluster(config: Mapping[str, Any]) -> Iterator[Problem]:
    """With invalid settings, a cluster's name can be judged only if no other component could make it."""
    clusters = config.get(f"{PREFIX}clusters", {})
    match [(key, config[PREFIX + key]) for key in COMPONENTS if PREFIX + key in config]:
        case [(_, {"installed": False})]:
            pass
        case [(key, {"cluster": str(name)})] if isinstance(clusters, dict):
            yield from _unknown_clusters({f"{key}.cluster": name}, list(clusters), len(clusters))
