"""A policy pack that reads the Kubernetes objects inside metalfleet's resources. docs/library.md says how to run it."""

from collections.abc import Callable, Iterator
from typing import Any

from pulumi_policy import (
    EnforcementLevel,
    PolicyPack,
    ReportViolation,
    ResourceValidationArgs,
    ResourceValidationPolicy,
)

from metalfleet.base.masking import MASK
from metalfleet.kube.objects import Object, Ref, dig
from metalfleet.stacks.policy import objects_in

_EVERYBODY = ("system:authenticated", "system:unauthenticated", "system:serviceaccounts")


def verified_bmcs(obj: Object) -> Iterator[str]:
    """The certificate of every BMC is verified."""
    if obj["kind"] == "BareMetalHost" and dig(obj, "spec", "bmc", "disableCertificateVerification"):
        yield "does not verify its BMC's certificate; give the CA in `ironic.tls.bmcCA`"


def pinned_images(obj: Object) -> Iterator[str]:
    """Every container names a tag other than `latest`, or a digest."""
    for container in _containers(obj.get("spec")):
        image = container.get("image", "")
        if image == MASK:
            yield "has an image that is an Output or a secret, which no policy can read; give it as plain text"
        elif image.endswith(":latest") or (image and ":" not in image.rpartition("/")[2]):
            yield f"runs {image}; name a version"


def no_admin_for_everybody(obj: Object) -> Iterator[str]:
    """No group that everybody is in is bound to cluster-admin."""
    if dig(obj, "roleRef", "name") == "cluster-admin":
        names = (each["name"] for each in obj.get("subjects") or ())
        yield from (
            f"makes {name} cluster-admin; name a smaller group" for name in names if name in _EVERYBODY
        )


def _containers(spec: Any) -> Iterator[Object]:
    """Those of a pod, or of the template of a workload or a CronJob."""
    if isinstance(spec, dict):
        yield from (*(spec.get("initContainers") or ()), *(spec.get("containers") or ()))
        for key in ("template", "jobTemplate"):
            yield from _containers(dig(spec, key, "spec"))


def policy(rule: Callable[[Object], Iterator[str]]) -> ResourceValidationPolicy:
    def validate(args: ResourceValidationArgs, report: ReportViolation) -> None:
        for obj in objects_in(args.resource_type, args.props):
            for violation in rule(obj):
                report(f"{Ref.of(obj)} {violation}", None)

    return ResourceValidationPolicy(rule.__name__.replace("_", "-"), str(rule.__doc__), validate)


PolicyPack(
    "metalfleet",
    [*map(policy, (verified_bmcs, pinned_images, no_admin_for_everybody))],
    EnforcementLevel.MANDATORY,
)
