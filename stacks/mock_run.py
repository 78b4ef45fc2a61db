"""Runs a program under mocks that see all that the engine would. That takes the SDK's internals."""

from collections.abc import Callable
from typing import Any

import pulumi
from google.protobuf import struct_pb2
from pulumi.runtime import mocks
from pulumi.runtime.proto import resource_pb2
from pydantic import SecretStr

from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.resources.state import UNKNOWN, ResourceRecord, is_secret
from metalfleet.stacks.declarations import Recorder, run_apart

Engine = Callable[[ResourceRecord], tuple[str, Inputs]]
"""Gives a custom resource its id and outputs."""


def run_with_mocks(
    program: Callable[[], Any], engine: Engine | None = None, *, preview: bool = True
) -> list[ResourceRecord]:
    """Every resource, each after those that it depends on. By default every output is unknown."""
    monitor = _Monitor(engine or (lambda declared: ("", {})))
    run_apart(program, monitor.mocks, preview=preview, monitor=monitor)
    return monitor.declared


class _Monitor(mocks.MockMonitor):
    def __init__(self, engine: Engine) -> None:
        super().__init__(Recorder())
        self.engine = engine
        self.declared: list[ResourceRecord] = []

    def RegisterResource(self, request: resource_pb2.RegisterResourceRequest) -> Any:  # noqa: N802
        # The engine qualifies a type by all its ancestors but the stack.
        lineage = request.parent.split("::")[2] if request.parent else ""
        qualified = f"{lineage}${request.type}".removeprefix("pulumi:pulumi:Stack").lstrip("$")
        urn = f"urn:pulumi:mock::metalfleet::{qualified}::{request.name}"
        declared = ResourceRecord(
            urn,
            request.type,
            request.name,
            request.parent,
            {key: _plain(value) for key, value in request.object.fields.items()},
            tuple(request.dependencies),
            request.protect,
            request.retainOnDelete,
            tuple(request.ignoreChanges),
            request.deletedWith,
        )
        id_, outputs = self.engine(declared) if request.custom else ("", {})
        self.declared.append(declared)
        response = resource_pb2.RegisterResourceResponse(urn=urn, id=id_)
        response.object.update(outputs)
        return response

    def ReadResource(self, request: resource_pb2.ReadResourceRequest) -> Any:  # noqa: N802
        return resource_pb2.ReadResourceResponse(urn=self.make_urn("", request.type, request.name))


def _plain(value: struct_pb2.Value) -> Any:
    match value.WhichOneof("kind"):
        case "struct_value":
            fields = {key: _plain(item) for key, item in value.struct_value.fields.items()}
            if not is_secret(fields):
                return fields
            return SecretStr(fields["value"]) if isinstance(fields["value"], str) else fields["value"]
        case "list_value":
            return [_plain(item) for item in value.list_value.values]
        case "string_value":
            return pulumi.UNKNOWN if value.string_value == UNKNOWN else value.string_value
        case "number_value":
            return int(value.number_value) if value.number_value.is_integer() else value.number_value
        case "bool_value":
            return value.bool_value
    return None
