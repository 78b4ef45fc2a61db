"""Holds Pulumi's flags to the promises, for the resources that no provider of metalfleet's is asked about.

Each function returns dependencies that fail the program before the resource is registered.
"""

import pulumi

from metalfleet.base.consequence import RefusalError, refusal
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import writing_client
from metalfleet.kube.resources.engine import running_engine
from metalfleet.kube.resources.provider import program_error
from metalfleet.kube.resources.release import NOT_REPLACEABLE

Checks = list[pulumi.Output[pulumi.Resource]]


def not_replaced(name: str, type_: str, parent: pulumi.Resource, after: pulumi.Resource) -> Checks:
    """For a Helm release, and for its provider, whose replacement replaces every release."""
    if not ((engine := running_engine()) and engine.command.replaces):
        return []

    async def verify(name: str) -> pulumi.Resource:
        # As an output the URN would depend on the parent, and so on this very resource.
        if engine.command.replaces_urn(str(await pulumi.create_urn(name, type_, parent).future())):
            way_out = "to undo hand edits, run `pulumi up --refresh`"
            raise program_error(RefusalError(refusal(name, f"{NOT_REPLACEABLE}; {way_out}")))
        return after

    return [pulumi.Output.from_input(name).apply(verify)]


def on_the_same_cluster(connection: Inputs, after: pulumi.Resource) -> Checks:
    """`--target` can name a Helm release alone, and its provider follows the kubeconfig anywhere."""
    if not ((engine := running_engine()) and engine.command.is_partial):
        return []

    def verify(inputs: Inputs) -> pulumi.Resource:
        try:
            writing_client(inputs)
        except Failure as failure:
            raise program_error(failure) from None
        return after

    return [pulumi.Output.from_input(connection).apply(verify)]
