"""The peer: an ordinary Pulumi program, with one resource for each object."""

import json
from pathlib import Path

import pulumi_kubernetes as kubernetes

for obj in json.loads(Path("objects.json").read_text()):
    name, metadata = obj["metadata"]["name"], obj["metadata"]
    if obj["kind"] == "Secret":
        kubernetes.core.v1.Secret(name, metadata=metadata, string_data=obj["stringData"])
    else:
        kubernetes.apiextensions.CustomResource(
            name, api_version=obj["apiVersion"], kind=obj["kind"], metadata=metadata, spec=obj["spec"]
        )
