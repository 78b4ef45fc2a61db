"""Ironic with a mirror: the images that ironic-standalone-operator starts, and Ironic's agent."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.model import Problem
from metalfleet.catalog import versions
from metalfleet.catalog.sources import Sources
from metalfleet.components.bare_metal.kinds import OUR_IRONIC
from metalfleet.kube.apply.registry import PULL_SECRET
from metalfleet.kube.objects import SERVICE_ACCOUNT, Object, Ref, dig
from metalfleet.kube.resources.hook import HookLifecycle

if TYPE_CHECKING:
    from metalfleet.components.bare_metal.ironic.args import IronicArgs

_IMAGES = "quay.io/metal3-io"
_AGENTS = "https://tarballs.opendev.org/openstack/ironic-python-agent/dib"
_ACCOUNT = SERVICE_ACCOUNT.new("default", OUR_IRONIC.namespace, imagePullSecrets=[{"name": PULL_SECRET}])


def ironic_images(args: "IronicArgs", sources: Sources) -> Object:
    """Fields of the Ironic object. The defaults are those of the operator's pkg/ironic/version.go."""
    if sources.registry is None:
        return {}
    version, environment = args.version or versions.IRONIC, args.operator.env
    tag = version if version == "latest" else f"release-{version}"
    images = {
        "ironic": environment.get("IRONIC_IMAGE", f"{_IMAGES}/ironic:{tag}"),
        "keepalived": environment.get("KEEPALIVED_IMAGE", f"{_IMAGES}/keepalived:latest"),
        "deployRamdiskDownloader": environment.get(
            "RAMDISK_DOWNLOADER_IMAGE", f"{_IMAGES}/ironic-ipa-downloader:latest"
        ),
    }
    chosen = {key: dig(args.spec, "images", key, default=name) for key, name in images.items()}
    return {
        "images": {
            key: sources.image(name) if isinstance(name, str) else name for key, name in chosen.items()
        }
    }


def image_problems(args: "IronicArgs", sources: Sources) -> Iterator[Problem]:
    """The operator's default image gives way to the `version` that we always set."""
    if "IRONIC_IMAGE" in args.operator.env and sources.registry is None:
        yield Problem(
            "ironic.operator.env.IRONIC_IMAGE", "has no effect; remove it, or set ironic.spec.images.ironic"
        )


class LendLoginHook(HookLifecycle):
    """The Ironic object has no field for a pull Secret, but its pod takes those of the default account."""

    def on_apply(self) -> list[str]:
        return [f"sets imagePullSecrets of {Ref.of(_ACCOUNT)} to {PULL_SECRET}"]

    def apply(self) -> None:
        self.api.apply(_ACCOUNT)


def agent_environment(args: "IronicArgs", sources: Sources) -> dict[str, str]:
    """Where each Ironic pod downloads the agent. The file's name is that of ironic-ipa-downloader."""
    if sources.registry is None or args.agent_images or dig(args.spec, "deployRamdisk", "disableDownloader"):
        return {}
    environment = args.operator.env
    base = environment.get("IPA_BASEURI") or args.operator.agent_base_url or _AGENTS
    branch = str(dig(args.spec, "images", "deployRamdiskBranch", default="master")).replace("/", "-")
    name = f"ipa-{environment.get('IPA_FLAVOR', 'centos9')}-{branch}.tar.gz"
    return {"IPA_BASEURI": sources.boot_file(f"{base.rstrip('/')}/{name}").rpartition("/")[0]}
