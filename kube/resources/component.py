"""The base of metalfleet's components, and the options that their children get."""

from collections.abc import Sequence

import pulumi

After = Sequence[pulumi.Resource | None]
"""What must be done first. An ObjectSet counts once it is ready, and a Guard once it has had its say."""


class Component(pulumi.ComponentResource):
    """Passes `retain_on_delete` on to its children, which Pulumi itself does only from 3.158."""

    def __init__(self, type_: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(type_, name, None, opts)
        self.retained: bool = opts is not None and bool(options(opts.parent, (), opts).retain_on_delete)


def options(
    parent: pulumi.Resource | None, after: After, extra: pulumi.ResourceOptions | None = None
) -> pulumi.ResourceOptions:
    resources = [each for each in after if each is not None]
    extra_dependencies = [gate for each in resources for gate in getattr(each, "extra_dependencies", ())]
    retained = (isinstance(parent, Component) and parent.retained) or None
    own = pulumi.ResourceOptions(
        parent=parent, depends_on=[*resources, *extra_dependencies], retain_on_delete=retained
    )
    return pulumi.ResourceOptions.merge(own, extra)
