"""Holds Pulumi's flags to the promises, for the resources that no provider of metalfleet's is asked about.

Each function returns options that fail the program before the resource is registered, or else do nothing.
"""

import pulumi

from metalfleet.base.consequence import RefusalError, refusal
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.resources.engine import running_engine
from metalfleet.kube.resources.provider import program_error


def not_replaced(name: str, type_: str, parent: pulumi.Resource, reason: str) -> pulumi.ResourceOptions:
    if not ((engine := running_engine()) and engine.command.replaces):
        return pulumi.ResourceOptions()

    async def verify(name: str) -> list[pulumi.Resource]:
        # As an output the URN would depend on the parent, and so on this very resource.
        if engine.command.replaces_urn(str(await pulumi.create_urn(name, type_, parent).future())):
            raise program_error(RefusalError(refusal(name, reason)))
        return []

    return pulumi.ResourceOptions(depends_on=pulumi.Output.from_input(name).apply(verify))


def on_the_same_cluster(connection: Inputs) -> pulumi.ResourceOptions:
    """`--target` can name a Helm release alone, and its provider follows the kubeconfig anywhere."""
    if not ((engine := running_engine()) and engine.command.is_partial):
        return pulumi.ResourceOptions()

    def verify(inputs: Inputs) -> list[pulumi.Resource]:
        try:
            writing_client(inputs)
        except Failure as failure:
            raise program_error(failure) from None
        return []

    return pulumi.ResourceOptions(depends_on=pulumi.Output.from_input(connection).apply(verify))
