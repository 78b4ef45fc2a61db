"""Builds an environment: each cluster and component once, in the order in which they need each other."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, TypeVar

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.base.model import nearest
from metalfleet.catalog.sources import Sources
from metalfleet.components.common.made_cluster import MadeCluster
from metalfleet.kube.objects import dig
from metalfleet.kube.resources.cluster import Cluster, Credentials
from metalfleet.kube.resources.component import After, options
from metalfleet.kube.resources.declared import declared
from metalfleet.kube.resources.guard import Guard
from metalfleet.stacks.air_gap_guard import AirGap, AirGapLifecycle
from metalfleet.stacks.component_config import Built, ComponentConfig
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.names import former_name, guard_names
from metalfleet.stacks.shared_config import ClusterArgs

C = TypeVar("C", bound=pulumi.ComponentResource)


class StackBuilder:
    def __init__(self, environment: Environment, *, fetch: bool = True, after: After = ()) -> None:
        self.environment, self._after = environment, after
        self.sources = Sources(
            environment.bundle,
            environment.base,
            fetch,
            registry=environment.registry.to_registry() if environment.registry else None,
            bundle_url=environment.bundle_url,
            air_gapped=environment.air_gapped,
            inside=environment.inside,
        )
        self._clusters: dict[str, Cluster] = {}
        self._referenced: dict[str, pulumi.Output[str]] = {}
        self._components: dict[str, Built] = {}
        self._building: list[str] = []
        self._promises: dict[str, Callable[[pulumi.Output[str]], None]] = {}
        self._sites, self._needed = environment.sites(), environment.needed()
        self._has_workloads = bool(environment.of_key("workloadCluster"))

    def build(self) -> None:
        """Declare everything, and export each component's outputs under its name."""
        if self.environment.air_gapped:
            Guard("air-gap", AirGapLifecycle, AirGap(inside=[*self.environment.inside]), parent=None)
        for entry in self.environment.components:
            pulumi.export(entry.name, self.component(entry).outputs)

    def cluster(self, name: str | None) -> Cluster:
        """A cluster that exists or that a component makes. One that nothing uses is never contacted."""
        name = self.environment.cluster_name(name)
        if name not in self._clusters:
            if (maker := self.environment.maker(name)) and maker.is_named_early:
                self._clusters[name] = self._promised(name)
            elif maker:
                self._clusters[name] = self.component(maker).clusters[name]
            else:
                self._clusters[name] = self._existing(name, self.environment.clusters[name])
        return self._clusters[name]

    def component(self, entry: ComponentConfig) -> Built:
        if entry.name in self._building:
            circle = " needs ".join([*self._building[self._building.index(entry.name) :], entry.name])
            raise Failure(f"{circle}; point one of them at a cluster that exists")
        if entry.name not in self._components:
            self._building.append(entry.name)
            try:
                self._components[entry.name] = self._built(entry)
            except Exception as error:
                self._break_promises(error)
                raise
            self._building.pop()
        return self._components[entry.name]

    def _built(self, entry: ComponentConfig) -> Built:
        opts = self.options(entry)
        if self._has_workloads:
            from metalfleet.stacks.workload_cluster import with_workloads

            entry = with_workloads(entry, self.environment)
        program = declared()
        before, program.guards_names = program.guards_names, True
        try:
            built = entry.build(self, opts)
        finally:
            program.guards_names = before
        for name in built.clusters if entry.is_named_early else ():
            self._promises.pop(name)(built.outputs["kubeconfig"])
        return built

    def _promised(self, name: str) -> Cluster:
        """Its maker needs a Rancher, whose content in turn names the cluster."""
        kubeconfig: pulumi.Output[Any]
        resolve: Callable[[pulumi.Output[Any]], None]
        kubeconfig, resolve = pulumi.deferred_output()
        self._promises[name] = resolve
        return MadeCluster(name, kubeconfig=kubeconfig, sources=self.sources, site=name not in self._needed)

    def _break_promises(self, error: Exception) -> None:
        """Pulumi would wait for them for ever."""

        async def fail() -> str:
            raise pulumi.RunError(str(error)) if isinstance(error, Failure) else error

        while self._promises:
            self._promises.popitem()[1](pulumi.Output.from_input(fail()))

    def options(self, entry: ComponentConfig) -> pulumi.ResourceOptions:
        former = former_name(self.environment, entry)
        aliased = pulumi.ResourceOptions(aliases=[pulumi.Alias(name=former)] if former else [])
        return options(None, [self._names, *self._after], aliased)

    @cached_property
    def _names(self) -> pulumi.Resource:
        return guard_names(self.environment)

    def kubeconfig(self, name: str) -> Any:
        """That of a cluster that exists, without contacting it: a path, a secret or another stack's output."""
        args = self.environment.clusters[name]
        if args.stack and name not in self._referenced:
            outputs = pulumi.StackReference(f"{name}-stack", stack_name=args.stack).outputs
            self._referenced[name] = outputs.apply(partial(_kubeconfig_in, name, args))
        return self._referenced.get(name, args.kubeconfig)

    def credentials(self, names: Iterable[str]) -> dict[str, Credentials]:
        return {
            name: Credentials(self.kubeconfig(name), self.environment.clusters[name].context)
            for name in names
        }

    def _existing(self, name: str, args: ClusterArgs) -> Cluster:
        kubeconfig = self.kubeconfig(name)
        return Cluster(
            name,
            kubeconfig=kubeconfig,
            context=args.context,
            uid=args.uid,
            sources=self.sources,
            site=name in self._sites,
        )


class BuiltStack:
    """What a stack file has declared, for a program that adds to it."""

    def __init__(self, builder: StackBuilder) -> None:
        self._builder = builder
        self.environment = builder.environment

    def cluster(self, name: str) -> Cluster:
        """One of `metalfleet:clusters`, or one that a component makes."""
        made = (each for entry in self.environment.components for each in entry.provides())
        if name not in (known := [*self.environment.clusters, *made]):
            raise Failure(f"there is no cluster {name}; {nearest(name, known)}")
        return self._builder.cluster(name)

    def component(self, kind: type[C], name: str | None = None) -> C:
        """The component of that class. Of several, the one with that `name`."""
        found = {each.pulumi_resource_name: each for each in declared().components if isinstance(each, kind)}
        if name is None and len(found) == 1:
            [name] = found
        if name not in found:
            which = f"no {kind.__name__} {name}" if name else f"not exactly one {kind.__name__}"
            raise Failure(f"the stack has {which}; {nearest(name or '', found)}")
        return found[name]


def _kubeconfig_in(name: str, args: ClusterArgs, outputs: dict[str, Any]) -> str:
    found = dig(outputs, *args.output.split("."))
    if not isinstance(found, str):
        raise pulumi.RunError(
            f"clusters.{name}.output: stack {args.stack} has no output {args.output}; "
            "run `pulumi stack output` there to see what it has"
        )
    return found
