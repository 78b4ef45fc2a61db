"""A guest's two accounts on Harvester: the node driver's, which makes VMs, and the cloud provider's."""

from typing import TYPE_CHECKING

from pydantic import SecretStr

from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle
from metalfleet.components.rancher import harvester
from metalfleet.kube.accounts import binding, token_secret
from metalfleet.kube.client.kubeconfig import for_token
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import CLUSTER_ROLE, SECRET, SERVICE_ACCOUNT, Object, secret_text

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def _accounts(guest: str) -> dict[str, str]:
    return {"cloudProvider": guest, "nodeDriver": f"{guest}-node-driver"}


def identity_objects(guest: str, namespace: str) -> list[Object]:
    """Named as Harvester's own generator names them. Their tokens never expire, unlike Rancher's."""
    provider, driver = _accounts(guest).values()
    # Each image has a storage class of its own, which the driver reads. It reads what it uses wherever that
    # lives, so that a pool can move to another image while its old VMs are still being replaced.
    reads = [
        {"apiGroups": ["storage.k8s.io"], "resources": ["storageclasses"], "verbs": ["get"]},
        {"apiGroups": ["harvesterhci.io"], "resources": ["virtualmachineimages"], "verbs": ["get"]},
        {"apiGroups": ["k8s.cni.cncf.io"], "resources": ["network-attachment-definitions"], "verbs": ["get"]},
        {
            "apiGroups": ["harvesterhci.io"],
            "resources": ["settings"],
            "resourceNames": ["server-version"],
            "verbs": ["get"],
        },
    ]
    return [
        *_account(provider, namespace),
        _binding(provider, namespace, "harvesterhci.io:cloudprovider", within=namespace),
        _binding(provider, namespace, "harvesterhci.io:csi-driver", within=None),
        *_account(driver, namespace),
        CLUSTER_ROLE.new(f"{namespace}-{driver}", rules=reads),
        _binding(driver, namespace, "edit", within=namespace),
        _binding(driver, namespace, f"{namespace}-{driver}", within=None),
    ]


def _account(name: str, namespace: str) -> list[Object]:
    return [SERVICE_ACCOUNT.new(name, namespace), token_secret(SERVICE_ACCOUNT.ref(name, namespace))]


def _binding(account: str, namespace: str, role: str, *, within: str | None) -> Object:
    return binding(f"{namespace}-{account}", SERVICE_ACCOUNT.ref(account, namespace), role, within=within)


class Accounts(Settings):
    guest: str
    namespace: str


def kubeconfigs(api: "Api", params: Accounts) -> dict[str, SecretStr]:
    """One for each account, at the VIP, which is where a guest's VMs and Rancher reach Harvester."""
    found, namespace = {}, params.namespace
    for purpose, account in _accounts(params.guest).items():
        secret = api.get(SECRET.ref(f"{account}-token", namespace))
        token, ca = secret_text(secret, "token"), secret_text(secret, "ca.crt")
        if not (token and ca):
            raise Pending(f"{namespace}/{account} has no token yet")
        server = f"https://{harvester.vip(api)}:6443"
        found[purpose] = SecretStr(for_token(server, ca, token, namespace=namespace))
    return found


class AccountLifecycle(HarvesterLifecycle):
    rules = {"*": {DELETED: HARMLESS}}
    """They go after the guest that used them."""
