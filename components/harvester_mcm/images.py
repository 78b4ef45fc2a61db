"""The UI extension with a mirror. Guests, workloads and the installer have an `images.py` of their own."""

from typing import Any

from metalfleet.catalog.artifacts import Chart, ChartFile
from metalfleet.catalog.sources import Sources
from metalfleet.kube.objects import dig, merge


def extension_values(chart: Chart, values: dict[str, Any], sources: Sources) -> dict[str, Any]:
    """The chart only tells Rancher where to download the pages, which by default is GitHub."""
    if (
        sources.registry is None
        or dig(values, "plugin", "compressedEndpoint")
        or dig(values, "plugin", "endpoint")
    ):
        return values
    url = sources.served(ChartFile(chart, "plugin.compressedEndpoint"))
    # Rancher turns to `endpoint` only if the archive fails.
    return merge({"plugin": {"compressedEndpoint": url, "endpoint": url}}, values) if url else values
