"""The model of an environment, and the rules that span its components."""

import pkgutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import SecretStr, ValidationError, field_validator

from metalfleet.catalog.failure import Failure
from metalfleet.catalog.images import Registry
from metalfleet.components.common.fields import OPAQUE, DnsName, HttpUrl, Name, Pem, Secret, matching
from metalfleet.components.common.model import Model, Problem, nearest, problems_in, repeats
from metalfleet.stacks import stack_file
from metalfleet.stacks.entry import ENTRIES, Entry
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.ranchers import rivalries
from metalfleet.stacks.stack_file import PREFIX

M = TypeVar("M", bound=Model)
E = TypeVar("E", bound=Entry)


class InvalidEnvironmentError(Failure):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class ClusterArgs(Model):
    """A cluster that exists."""

    kubeconfig: str | Secret | None = None
    """A path from the project's folder, or the file's text as a secret."""
    context: str | None = None
    """Needed when the kubeconfig has several."""
    stack: str | None = None
    """In place of `kubeconfig`: another stack, as `organization/project/stack`."""
    output: str = "kubeconfig"
    """The output of that stack which holds the kubeconfig; dots lead into a map."""
    uid: str | None = None
    """Set it, as the refusal says, to accept that the cluster was rebuilt."""

    @field_validator("kubeconfig", mode="before")
    @classmethod
    def _text(cls, value: Any) -> Any:
        if not isinstance(value, str | SecretStr | Path | None):
            raise ValueError(
                "must be a path, or the file's text set with `pulumi config set --secret --path`"
            )
        return str(value) if isinstance(value, Path) else value

    def problems(self) -> Iterator[Problem]:
        if bool(self.kubeconfig) == bool(self.stack):
            yield Problem("", "give either `kubeconfig` or `stack`; your current context is never used")


class RegistryArgs(Model):
    """The registry that mirrors every image, under the path that it has upstream."""

    host: Annotated[
        str,
        matching(
            r"(localhost|[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+)(:\d{1,5})?|[a-z0-9][-a-z0-9]*:\d{1,5}",
            "a registry's host with no scheme or path, such as registry.example.com:5000",
        ),
    ]
    ca: Pem | None = None
    """The private CA behind its certificate."""
    username: str | None = None
    password: Secret | None = None
    """With `username`. It goes to every cluster, so use a login that can only pull."""

    def problems(self) -> Iterator[Problem]:
        yield from self.paired("username", "password")

    def plainly(self) -> Registry:
        return Registry(**dict(self))


class Commons(Model):
    """The keys that are not components."""

    clusters: dict[Name, ClusterArgs] = {}
    """The clusters that exist, by name."""
    bundle: str | None = None
    """A folder of charts and manifests to use in place of the internet, from the project's folder."""
    bundle_url: HttpUrl | None = None
    """Where a web server shows that folder to the site's machines and clusters."""
    registry: RegistryArgs | None = None
    air_gapped: bool = False
    """Refuse whatever points outside the site."""
    inside: tuple[DnsName, ...] = ()
    """The site's own domains. Private addresses, the registry and `bundleUrl` need no mention."""


@dataclass(frozen=True)
class Environment:
    """Everything that one stack declares. It is valid once constructed."""

    components: Sequence[Entry] = ()
    clusters: Mapping[str, ClusterArgs] = field(default_factory=dict)
    bundle: str | None = None
    base: Path = Path()
    """The project's folder."""
    bundle_url: str | None = None
    registry: RegistryArgs | None = None
    air_gapped: bool = False
    inside: Sequence[str] = ()

    def __post_init__(self) -> None:
        if problems := list(self._problems()):
            raise InvalidEnvironmentError(problems)

    @classmethod
    def from_file(cls, file: Path) -> Self:
        """With no passphrase: encrypted values stay `Sealed`, which is enough to check and to render."""
        return cls.from_config(stack_file.read(file)["config"], Project.of(file).base)

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], base: Path = Path(), opaque: Collection[str] = ()
    ) -> Self:
        """Validate everything, and report every mistake at once.

        :param opaque: The keys that hold a secret at some unknown place.
        """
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
        commons = parse(Commons, shared, "", "")
        entries = []
        for key, location in ENTRIES.items():
            if PREFIX + key in config:
                value = config[PREFIX + key]
                for index, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
                    path = key if index is None else f"{key}[{index}]"
                    entries.append(parse(pkgutil.resolve_name(location), item, PREFIX + key, path))
        if commons and all(entries):
            try:
                environment = cls([each for each in entries if each], base=base, **dict(commons))
            except InvalidEnvironmentError as error:
                problems += error.problems
        else:
            problems += _unknown_sole_cluster(config)
        if problems:
            raise InvalidEnvironmentError(problems)
        return environment

    def of_type(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.components if isinstance(entry, kind)]

    def of_key(self, key: str) -> list[Entry]:
        """The instances of a component, without importing it."""
        return [entry for entry in self.components if entry.key == key]

    def path(self, entry: Entry) -> str:
        """Where the stack file has it."""
        peers = [id(each) for each in self.of_key(entry.key)]
        return entry.key if len(peers) == 1 else f"{entry.key}[{peers.index(id(entry))}]"

    def cluster_name(self, name: str | None) -> str:
        """The name, or for None that of the stack's only cluster."""
        return name or next(iter(self.clusters))

    def maker(self, cluster: str) -> Entry | None:
        """The component that makes a cluster; None for one that exists."""
        return next((entry for entry in self.components if cluster in entry.provides()), None)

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
        yield from (
            dangling
            or [each.under(self.path(entry)) for entry in self.components for each in entry.conflicts(self)]
            or rivalries(self)
        )


def _common_keys() -> list[str]:
    return [each.alias or name for name, each in Commons.model_fields.items()]


def _unknown_keys(config: Mapping[str, Any]) -> Iterator[Problem]:
    keys = [PREFIX + key for key in (*_common_keys(), *ENTRIES)]
    for key in config:
        misplaced = PREFIX + key.partition(":")[2] in keys[len(_common_keys()) :]
        if key not in keys and (key.lower().startswith(PREFIX) or misplaced):
            yield Problem(key, f"unknown key; {nearest(key, keys)}")


def _unknown_clusters(uses: Mapping[str, str | None], known: Sequence[str], given: int) -> Iterator[Problem]:
    for setting, name in uses.items():
        if name is None and given != 1:
            yield Problem(setting, f"is required unless {PREFIX}clusters holds exactly one cluster")
        elif name is not None and name not in known:
            yield Problem(setting, f"there is no cluster {name}; {nearest(name, known)}")


def _unknown_sole_cluster(config: Mapping[str, Any]) -> Iterator[Problem]:
    """With invalid settings, a cluster's name can be judged only if no other component could make it."""
    clusters = config.get(f"{PREFIX}clusters", {})
    match [(key, config[PREFIX + key]) for key in ENTRIES if PREFIX + key in config]:
        case [(key, {"cluster": str(name)})] if isinstance(clusters, dict):
            yield from _unknown_clusters({f"{key}.cluster": name}, list(clusters), len(clusters))
