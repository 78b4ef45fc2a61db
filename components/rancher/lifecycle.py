"""What the `Rancher` component judges beyond its server and its content."""

from collections.abc import Iterator
from typing import Self

from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.components.common.marks import Recorded, marked
from metalfleet.components.rancher import certificates, kinds
from metalfleet.components.rancher.args import RancherArgs
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.objects import Kind, Ref, dig


class RancherSettings(ComponentSettings):
    existing: bool
    stays: bool
    """Whether Rancher outlives the component."""

    @classmethod
    def of(cls, args: RancherArgs, cluster: str) -> Self:
        return cls(
            immutable={"cluster": cluster},
            recorded=marked(args, Recorded),
            existing=args.existing,
            stays=args.server is None or args.server.adopt,
        )


class RancherLifecycle(ComponentLifecycle):
    settings: RancherSettings

    def assess(self, change: Change[RancherSettings]) -> Iterator[Consequence]:
        yield from super().assess(change)
        if self.online and not (change.new or self.settings.stays):
            yield from self._orphans()
        if not (change.new and change.new.existing):
            return
        if change.old and not change.old.stays:
            yield refusal(
                "existing",
                "would uninstall the Rancher that it is to use; first apply `server.adopt: true`, so that it stays",
            )
        if self.online and not self.api.get(kinds.SERVER):
            yield refusal("existing", "no Rancher runs on the cluster; give `server` to install one")
        yield from certificates.notices(self.api) if self.online else ()

    def _orphans(self) -> Iterator[Consequence]:
        """Rancher's own guests have another kind of control plane."""
        found = self.api.list(Kind("cluster.x-k8s.io/v1beta2", "Cluster"))
        refs = [
            Ref.of(each)
            for each in found
            if dig(each, "spec", "controlPlaneRef", "kind") == "RKE2ControlPlane"
        ]
        if names := abbreviate([f"{ref.namespace}/{ref.name}" for ref in refs]):
            yield refusal(
                "Rancher", f"manages the machines of {names}, which would be orphaned; remove those first"
            )

    def health(self) -> dict[str, State]:
        """That of an installed server comes from its own Guard."""
        return certificates.health(self.api) if self.settings.existing else {}
