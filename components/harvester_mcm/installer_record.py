"""Stands for the installer's files in previews and reviews, which show resources and not outputs."""

import json

import pulumi
from pydantic import SecretStr

from metalfleet.base.masking import MASK
from metalfleet.base.model import join_path
from metalfleet.components.common.fields import leaves
from metalfleet.components.harvester_mcm.installer import InstallerArgs
from metalfleet.kube.resources.provider import Resource


class InstallerFiles(Resource, name="InstallerFiles", provider="metalfleet.kube.guard:RecordProvider"):
    """Its inputs are the settings of the files. It writes nothing."""

    def __init__(self, name: str, args: InstallerArgs, opts: pulumi.ResourceOptions) -> None:
        settings = args.to_dict() | {"version": args.release}
        whole = json.dumps(settings, default=SecretStr.get_secret_value, sort_keys=True)
        shown = {}
        for path, value in leaves(settings):
            # The files are secret as a whole, so free text may hold a login that nobody marked.
            free_text = isinstance(value, str) and not {"config", "systemSettings"}.isdisjoint(path)
            shown[join_path(path)] = MASK if free_text or isinstance(value, SecretStr) else value
        inputs = {"installer": shown, "content": pulumi.Output.secret(whole)}
        super().__init__(name, inputs, opts)
