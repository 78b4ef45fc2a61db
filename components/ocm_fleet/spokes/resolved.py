"""Every spoke of a fleet, from wherever it was declared, with the defaults worked in."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from metalfleet.base.errors import Failure
from metalfleet.base.model import Problem, nearest, problems_in, repeats
from metalfleet.components.ocm_fleet.addresses import Servers
from metalfleet.components.ocm_fleet.fields import ARN, Provider
from metalfleet.components.ocm_fleet.hub.args import HubArgs
from metalfleet.components.ocm_fleet.kinds import HUB_AS_SPOKE
from metalfleet.components.ocm_fleet.kubeconfigs import SpokeKubeconfig
from metalfleet.components.ocm_fleet.spokes.args import SpokeArgs, SpokeSettings
from metalfleet.components.ocm_fleet.spokes.discovery import Found, HeldKubeconfig
from metalfleet.kube.objects import merge

_PREFIX, _LONGEST = "ocm-spoke-", 63


class Spoke(NamedTuple):
    name: str
    path: str
    """Where the settings have it."""
    settings: SpokeSettings
    cluster: str | None = None
    context: str | None = None
    server: str | None = None
    arn: str | None = None
    upload: SpokeKubeconfig | None = None
    """None for hub-as-spoke, for one that names a `cluster`, and while its kubeconfig is encrypted."""
    secret: str | None = None
    """The name of a Secret on the hub that has its kubeconfig already."""

    @property
    def is_hub(self) -> bool:
        return self.name == HUB_AS_SPOKE

    @property
    def namespace(self) -> str:
        """Its agent may read every Secret in it."""
        own = _PREFIX + self.name
        if len(own) > _LONGEST:
            own = f"{own[: _LONGEST - 9]}-{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"
        return self.settings.namespace or own

    def marks(self, upload: SpokeKubeconfig | None) -> dict[str, str]:
        """The fingerprints that no other spoke may have."""
        return upload.fingerprints if upload and not self.settings.distinct else {}

    def objection(self, upload: SpokeKubeconfig, servers: Servers) -> str | None:
        """Why it must not join with this kubeconfig."""
        return upload.fault or servers.clash(self.name, self.marks(upload))


class SpokeSources(NamedTuple):
    """The settings of a fleet that decide which spokes it has."""

    spokes: Sequence[SpokeArgs]
    spokes_from: Sequence[Found] | None
    spoke_defaults: SpokeSettings
    hub: HubArgs
    hub_as_spoke: bool
    kubernetes_provider: Provider
    uses_iam: bool


class ResolvedSpokes:
    def __init__(self, args: SpokeSources) -> None:
        self._args = args
        self.problems: list[Problem] = []
        self.spokes = list(self._gather())

    def servers(self) -> Servers:
        """The clusters that are known without asking another component."""
        servers = Servers(self._args.hub.api_server, self._args.hub.ca)
        for spoke in self.spokes:
            servers.clash(spoke.name, spoke.marks(spoke.upload))
        return servers

    def objections(self, servers: Servers, uploads: Mapping[str, SpokeKubeconfig]) -> Iterator[Problem]:
        """They do not stop the settings from loading. `uploads` are of the spokes that name a `cluster`."""
        for spoke in self.spokes:
            upload = spoke.upload or uploads.get(spoke.name)
            if upload and (objection := spoke.objection(upload, servers)):
                yield Problem(spoke.path, objection)

    def _gather(self) -> Iterator[Spoke]:
        args = self._args
        found: dict[str, Found] = {each.name: each for each in args.spokes_from or ()}
        listed = {each.name for each in args.spokes}
        for index, _ in repeats(each.name for each in args.spokes):
            self._note(f"spokes[{index}].name", f"{args.spokes[index].name} is taken; keep one")
        if HUB_AS_SPOKE in found:
            self._note("spokesFrom", f"upstream takes {HUB_AS_SPOKE} for the hub itself; rename it")
        if args.hub_as_spoke and HUB_AS_SPOKE not in listed:
            yield self._hub("hubAsSpoke", args.spoke_defaults)
        for index, entry in enumerate(args.spokes):
            yield from self._listed(f"spokes[{index}]", entry, found)
        for name, each in found.items():
            if name not in listed:
                spoke = Spoke(name, f"spokesFrom[{each.origin}]", args.spoke_defaults, context=each.context)
                yield self._with_upload(spoke, each.kubeconfig)

    def _hub(self, path: str, settings: SpokeSettings) -> Spoke:
        return Spoke(HUB_AS_SPOKE, path, settings, arn=self._args.hub.registration_auth.hub_cluster_arn)

    def _listed(self, path: str, entry: SpokeArgs, found: dict[str, Found]) -> Iterator[Spoke]:
        settings = self._merged(path, entry)
        spoke = Spoke(
            entry.name, path, settings, entry.cluster, entry.context, entry.server, entry.cluster_arn
        )
        sourced, twin = entry.cluster or entry.kubeconfig or entry.kubeconfig_secret, found.get(entry.name)
        if spoke.is_hub and (sourced or entry.server or not self._args.hub_as_spoke):
            self._note(path, f"{HUB_AS_SPOKE} is the hub itself; set `hubAsSpoke: true`, or rename it")
        elif spoke.is_hub:
            yield self._hub(path, settings)
        elif sourced and twin:
            self._note(path, f"spokesFrom has {twin.origin} under this name; keep one")
        elif twin:
            yield self._with_upload(spoke._replace(context=entry.context or twin.context), twin.kubeconfig)
        elif sourced:
            yield self._with_upload(spoke._replace(secret=entry.kubeconfig_secret), entry.kubeconfig)
        else:
            hint = f", or name one from spokesFrom: {nearest(entry.name, [*found][:50])}" if found else ""
            self._note(path, f"give `cluster` or `kubeconfig`{hint}")

    def _merged(self, path: str, entry: SpokeArgs) -> SpokeSettings:
        defaults = self._args.spoke_defaults
        if not (own := entry.model_fields_set & set(SpokeSettings.model_fields)):
            return defaults
        fields: dict[str, Any] = merge(
            defaults.model_dump(by_alias=True, exclude_unset=True),
            entry.model_dump(by_alias=True, exclude_unset=True, include=own),
        )
        try:
            return SpokeSettings.model_validate(fields)
        except ValidationError as error:
            self.problems += [problem.under(path) for problem in problems_in(error)]
            return defaults

    def _with_upload(self, spoke: Spoke, held: HeldKubeconfig | None) -> Spoke:
        if held is None:
            return spoke
        provider, kubeconfig = self._args.kubernetes_provider, held.opened()
        try:
            upload = kubeconfig.upload(spoke.context, spoke.server, provider) if kubeconfig else None
        except Failure as failure:
            self._note(spoke.path, str(failure))
            return spoke
        # `aws eks update-kubeconfig` names each context after its cluster's ARN.
        context = spoke.context or held.first_context
        inferred = context if self._args.uses_iam and re.fullmatch(ARN, context) else None
        return spoke._replace(upload=upload, arn=spoke.arn or inferred)

    def _note(self, path: str, message: str) -> None:
        self.problems.append(Problem(path, message))
