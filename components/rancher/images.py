"""Rancher with a mirror. It passes the registry on to its system charts, its agents and its clusters."""

from metalfleet.base.computed import derived
from metalfleet.catalog import artifacts
from metalfleet.catalog.sources import Sources
from metalfleet.components.rancher.server_args import RancherServerArgs, RegistryArgs


def with_mirror(args: RancherServerArgs, sources: Sources) -> RancherServerArgs:
    """The settings with the environment's registry, unless they name one of their own."""
    registry = sources.registry
    if registry is None:
        return args
    sources.need(artifacts.RANCHER_IMAGES.at(f"v{args.chart_version}"))
    if args.tls.source == "letsEncrypt":
        sources.unmirrored.append(
            f"{args.hostname}: tls.source: Let's Encrypt is outside the air gap; use `rancher` or `secret`"
        )
    if args.registry:
        if not args.registry.bundled_charts:
            sources.unmirrored.append(
                f"{args.hostname}: registry.bundledCharts: Rancher would fetch git.rancher.io; remove the setting"
            )
        return args
    trusted = dict.fromkeys(derived(str.strip, pem) for pem in (args.additional_ca, registry.ca) if pem)
    return args.model_copy(
        update={
            "registry": RegistryArgs(
                host=registry.host, username=registry.username, password=registry.password
            ),
            "additional_ca": "".join(f"{pem}\n" for pem in trusted) or None,
        }
    )
