"""A stack's saved resources, and the clusters that they are on."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from metalfleet.automation.runner import Runner
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.kubeconfig import is_inline
from metalfleet.kube.objects import mapped
from metalfleet.kube.resources.state import Json, ResourceRecord, decoded, resources_in, saved

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class SavedStack:
    """It holds secrets in clear, so none of it is handed to a caller but `outputs`."""

    def __init__(self, runner: Runner) -> None:
        self._project = runner.project
        self.export = runner.state()
        self._raw = resources_in(self.export)
        self.resources: list[ResourceRecord] = [saved(each) for each in self._raw]

    def of_type(self, type_: str) -> list[ResourceRecord]:
        return [each for each in self.resources if each.type == type_]

    def outputs(self) -> dict[str, Any]:
        root: Json = next((each for each in self._raw if each["type"] == "pulumi:pulumi:Stack"), {})
        outputs: dict[str, Any] = decoded(root.get("outputs", {}), _concealed)
        return outputs

    def connect(self, inputs: Inputs) -> "Api":
        from metalfleet.kube.client.api import connect

        return connect(self.located(inputs["kubeconfig"]), inputs.get("context"))

    def located(self, kubeconfig: str) -> str:
        return kubeconfig if is_inline(kubeconfig) else str(self._project / Path(kubeconfig).expanduser())


def _concealed(value: Any) -> Any:
    return mapped(value, lambda each: each if isinstance(each, SecretStr) else SecretStr(str(each)))
