"""The kinds that a simulated system serves."""

import os
from pathlib import Path
from typing import NamedTuple

from metalfleet.catalog.sources import read_objects
from metalfleet.kube.objects import CRD, Kind, Object


def upstream() -> Path | None:
    """A folder of upstream's real CRDs and chart values, as `<system>/crds` and `<system>/charts`."""
    folder = os.environ.get("METALFLEET_UPSTREAM")
    return Path(folder) if folder else None


class Served(NamedTuple):
    """A row in a table of kinds."""

    kind: Kind
    plural: str
    namespaced: bool = True
    status: bool = True

    def crd(self) -> Object:
        """Upstream's definition if it is at hand, else one that accepts anything."""
        group, _, version = self.kind.api_version.partition("/")
        folder = upstream()
        for file in folder.glob(f"*/crds/*{group}_{self.plural}.*yaml") if folder else ():
            for found in read_objects(file.read_bytes(), str(file)):
                if found["metadata"]["name"] == f"{self.plural}.{group}":
                    return found
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "schema": schema}
        spec = {
            "group": group,
            "scope": "Namespaced" if self.namespaced else "Cluster",
            "names": {"kind": self.kind.kind, "plural": self.plural},
            "versions": [served | ({"subresources": {"status": {}}} if self.status else {})],
        }
        approved = {"api-approved.kubernetes.io": "unapproved"} if group.endswith(".k8s.io") else None
        return CRD.new(f"{self.plural}.{group}", annotations=approved, spec=spec)
