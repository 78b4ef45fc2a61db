"""The installer with a mirror."""

import json
from typing import TYPE_CHECKING

from pydantic import SecretStr

from metalfleet.base.computed import derived
from metalfleet.catalog import artifacts
from metalfleet.catalog.images import Registry
from metalfleet.catalog.sources import Sources

if TYPE_CHECKING:
    from metalfleet.components.harvester_mcm.installer.args import InstallerArgs


def installer_with_mirror(args: "InstallerArgs", sources: Sources) -> "InstallerArgs":
    """Harvester's own images are in its ISO. The registry is for Rancher's agent and for workloads."""
    registry = sources.registry
    if registry is None:
        return args
    settings = dict(args.system_settings)
    if registry.ca:
        settings["additional-ca"] = derived(_joined, settings.get("additional-ca", ""), registry.ca)
    if registry.password:
        settings.setdefault("containerd-registry", _containerd_login(registry, registry.password))
    iso = sources.boot_file(args.iso_url or artifacts.HARVESTER_ISO.format(version=args.release))
    # Whoever has a mirror of the ISO has the files of a network boot there too.
    for url in () if args.iso_url else artifacts.HARVESTER_NETWORK_BOOT:
        sources.need(artifacts.BootFile(url.format(version=args.release)))
    return args.model_copy(update={"iso_url": iso, "system_settings": settings})


def _joined(theirs: SecretStr | str, ours: str) -> str:
    text = theirs.get_secret_value() if isinstance(theirs, SecretStr) else theirs
    return f"{text.strip()}\n{ours}".lstrip()


def _containerd_login(registry: Registry, password: SecretStr) -> SecretStr:
    login = {"Username": registry.username, "Password": password.get_secret_value()}
    return SecretStr(json.dumps({"Configs": {registry.host: {"Auth": login}}}))
