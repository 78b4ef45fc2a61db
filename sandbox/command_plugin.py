"""A stand-in for the pulumi-command plugin, for machines that cannot download it. It has only `local.Command`."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import uuid4

import grpc  # type: ignore[import-untyped]
from google.protobuf import empty_pb2, json_format, struct_pb2
from pulumi.runtime.proto import plugin_pb2, provider_pb2, provider_pb2_grpc

from metalfleet.base.errors import Failure
from metalfleet.catalog import versions

TYPE = "command:local:Command"
Properties = Mapping[str, Any]
_running: set[subprocess.Popen[str]] = set()


def run(
    phase: str, inputs: Properties, previous: Properties, environment: Mapping[str, str]
) -> dict[str, Any]:
    """The outputs of `create`, `update` or `delete`, with upstream's awkward parts."""
    command = inputs.get(phase) or (inputs.get("create") if phase == "update" else None)
    if not command:
        return {**inputs, "stdout": previous.get("stdout", ""), "stderr": previous.get("stderr", "")}
    variables = {**environment, **inputs.get("environment", {})}
    if inputs.get("addPreviousOutputInEnv", True):
        streams = (stream for stream in ("stdout", "stderr") if previous.get(stream))
        variables |= {f"PULUMI_COMMAND_{stream.upper()}": previous[stream] for stream in streams}
    with subprocess.Popen(
        [*inputs.get("interpreter", ["/bin/sh", "-c"]), command],
        env=variables,
        cwd=inputs.get("dir"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        _running.add(process)
        stdout, stderr = process.communicate(inputs.get("stdin", ""))
    _running.remove(process)
    if process.returncode:
        # Both streams are quoted, whatever `logging` says.
        raise Failure(f'exit status {process.returncode}: running "{command}":\n{stdout}{stderr}')
    outputs = {"stdout": stdout.removesuffix("\n"), "stderr": stderr.removesuffix("\n")}
    for stream, text in outputs.items():
        if text and stream in inputs.get("logging", "stdoutAndStderr").lower():
            print(text, file=sys.stderr, flush=True)
    return {**inputs, **outputs}


def cancel(*_: object) -> Any:
    """The first Ctrl-C kills each command, with no chance to tidy up."""
    for process in [*_running]:
        process.kill()
    return empty_pb2.Empty()


def _serve(
    phase: str, inputs: struct_pb2.Struct, previous: struct_pb2.Struct, context: Any
) -> struct_pb2.Struct:
    outputs = struct_pb2.Struct()
    try:
        outputs.update(run(phase, *map(json_format.MessageToDict, (inputs, previous)), os.environ))  # type: ignore[call-arg]
    except (Failure, OSError) as error:
        context.abort(grpc.StatusCode.UNKNOWN, str(error))
    return outputs


def _configure(request: Any, context: Any) -> Any:
    print(
        "pulumi-command is not installed, so the sandbox's stand-in runs the steps",
        file=sys.stderr,
        flush=True,
    )
    return provider_pb2.ConfigureResponse()


def _delete(request: Any, context: Any) -> Any:
    _serve("delete", request.properties, request.properties, context)
    return empty_pb2.Empty()


_METHODS: dict[str, Callable[[Any, Any], Any]] = {
    "GetPluginInfo": lambda request, _: plugin_pb2.PluginInfo(version=versions.COMMAND_PROVIDER[1:]),
    "CheckConfig": lambda request, _: provider_pb2.CheckResponse(inputs=request.news),
    "DiffConfig": lambda request, _: provider_pb2.DiffResponse(),
    "Configure": _configure,
    "Check": lambda request, _: provider_pb2.CheckResponse(inputs=request.news),
    "Diff": lambda request, _: provider_pb2.DiffResponse(),
    "Create": lambda request, context: provider_pb2.CreateResponse(
        id=uuid4().hex, properties=_serve("create", request.properties, struct_pb2.Struct(), context)
    ),
    "Read": lambda request, _: provider_pb2.ReadResponse(
        id=request.id, properties=request.properties, inputs=request.inputs
    ),
    "Update": lambda request, context: provider_pb2.UpdateResponse(
        properties=_serve("update", request.news, request.olds, context)
    ),
    "Delete": _delete,
    "Cancel": cancel,
}


def main() -> None:
    provider = provider_pb2_grpc.ResourceProviderServicer()
    vars(provider).update(_METHODS)
    server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.max_receive_message_length", -1)])
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(provider, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    engine = os.getppid()
    print(port, flush=True)
    # The real one also ends when its engine has gone, and leaves its commands running.
    while os.getppid() == engine:
        server.wait_for_termination(1)
    os._exit(0)


if __name__ == "__main__":
    main()
