"""Where the classes are today that format version 1 of a settings file names by their import paths."""

_RANCHER = ("content_args", "login_args", "project_args", "server_args")
_MODULES = {
    "components.bare_metal.host": "components.bare_metal.hosts.args",
    **{f"components.common.rancher.{name}": f"components.rancher.{name}" for name in _RANCHER},
}
_CLASSES = {
    "components.harvester_mcm.images:ImageArgs": "components.harvester_mcm.vm_images:ImageArgs",
    "stacks.bare_metal:BareMetalEntry": "stacks.bare_metal:BareMetalConfig",
    "stacks.harvester_mcm:HarvesterMcmEntry": "stacks.harvester_mcm:HarvesterMcmConfig",
    "stacks.ocm_fleet:OcmFleetEntry": "stacks.ocm_fleet:OcmFleetConfig",
    "stacks.rancher_vcluster:RancherVclusterEntry": "stacks.rancher_vcluster:RancherVclusterConfig",
    "stacks.self_managed_rancher:SelfManagedRancherEntry": "stacks.self_managed_rancher:SelfManagedRancherConfig",
    "stacks.environment:ClusterArgs": "stacks.shared_config:ClusterArgs",
    "stacks.environment:RegistryArgs": "stacks.shared_config:MirrorArgs",
}
_PACKAGE = "metalfleet."


def located(module: str, name: str) -> tuple[str, str]:
    if not module.startswith(_PACKAGE):
        return module, name
    inner = module.removeprefix(_PACKAGE)
    inner, _, name = _CLASSES.get(f"{inner}:{name}", f"{_MODULES.get(inner, inner)}:{name}").partition(":")
    return _PACKAGE + inner, name
