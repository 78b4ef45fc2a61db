"""The example stack files."""

from pydantic import SecretStr

from metalfleet.components.common.fields import Ciphertext
from metalfleet.stacks import stack_file
from support.ocm_fleet import kubeconfig
from support.settings import ROOT

EXAMPLES = sorted(ROOT.glob("examples/*.yaml"))
SECRET = "s3cret-of-an-example"


def decrypted(file):
    """Its configuration, with something that holds `SECRET` for each placeholder."""

    def filled(value, key):
        if isinstance(value, Ciphertext):
            return SecretStr(kubeconfig("other", {"token": SECRET}) if key == "kubeconfig" else SECRET)
        if isinstance(value, dict):
            return {name: filled(item, name) for name, item in value.items()}
        return [filled(item, key) for item in value] if isinstance(value, list) else value

    return filled(stack_file.read(file)["config"], None)
