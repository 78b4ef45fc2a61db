"""A workload's chart behind an air gap."""

from collections.abc import Iterator, Sequence

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.catalog.images import Registry
from metalfleet.catalog.sources import Sources
from metalfleet.kube.apply.registry import mirrored
from metalfleet.kube.objects import Object


def outside_images(
    subject: str, objects: Sequence[Object], registry: str, inside: Sequence[str]
) -> Iterator[Consequence]:
    """For a workload's chart. Only its author knows which of its values name its images."""
    sources = Sources(registry=Registry(registry), inside=inside)
    mirrored(objects, sources)
    for image in map(str, sources.needs):
        yield refusal(
            subject,
            f"{image} is outside the air gap; set the chart's `values` so that it pulls {sources.image(image)}",
        )
