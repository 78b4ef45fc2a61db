"""Runs a program under Pulumi's mocks, and returns what it declares."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import Any

import pulumi
from google.protobuf import struct_pb2
from pulumi.runtime import mocks, rpc, settings, stack
from pulumi.runtime.proto import resource_pb2
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.resources.state import ResourceRecord

Engine = Callable[[ResourceRecord], tuple[str, Inputs]]
"""Gives a custom resource its id and outputs."""


def run_with_mocks(
    program: Callable[[], Any], engine: Engine | None = None, *, preview: bool = True
) -> list[ResourceRecord]:
    """Every resource, each after those that it depends on. By default every output is unknown."""
    monitor = _Monitor(engine or (lambda declared: ("", {})))

    async def declare() -> None:
        program()
        # Pulumi's own wait goes through every output each time that one is done.
        if tasks := _other_tasks():
            await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)

    async def run() -> None:
        # One failure reaches every output that depends on it, and asyncio would log each of them.
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        # `set_mocks` leaves this as it is, with whatever a failed run has cancelled.
        settings.SETTINGS.outputs = set()
        mocks.set_mocks(monitor.mocks, "metalfleet", "mock", preview, monitor=monitor)
        try:
            await stack.run_pulumi_func(declare)
        finally:
            # Cancelled outputs start more tasks, which would otherwise be finalised during a later run.
            while left := _other_tasks():
                for task in left:
                    task.cancel()
                await asyncio.gather(*left, return_exceptions=True)

    try:
        # Pulumi keeps its runtime in context variables, so an empty context is a fresh runtime.
        contextvars.Context().run(asyncio.run, run())
    except pulumi.RunError as error:
        raise Failure(str(error)) from None
    return monitor.declared


def _other_tasks() -> set[asyncio.Task[Any]]:
    return asyncio.all_tasks() - {asyncio.current_task()}


class _Monitor(mocks.MockMonitor):
    def __init__(self, engine: Engine) -> None:
        super().__init__(None)  # type: ignore[arg-type]  # Nothing below consults the mocks.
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
            if not rpc.is_rpc_secret(fields):
                return fields
            return SecretStr(fields["value"]) if isinstance(fields["value"], str) else fields["value"]
        case "list_value":
            return [_plain(item) for item in value.list_value.values]
        case "string_value":
            return pulumi.output.UNKNOWN if value.string_value == rpc.UNKNOWN else value.string_value
        case "number_value":
            return int(value.number_value) if value.number_value.is_integer() else value.number_value
        case "bool_value":
            return value.bool_value
    return None
