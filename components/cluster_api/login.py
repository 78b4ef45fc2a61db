"""metalfleet's own login on a cluster: a service account's token, which does not expire and can be rotated.

A token is revoked by the deletion of a resource that all its users depend on. So the old token lasts until
every resource has the new one, and until those that go in the same run have gone.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pulumi
import yaml

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api.kinds import NamedCluster
from metalfleet.kube.accounts import binding, token_secret
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.connection import client
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import ASSESSED, DELETED
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.objects import SECRET, SERVICE_ACCOUNT, Object, Ref, secret_text
from metalfleet.kube.resources import reclaiming
from metalfleet.kube.resources.component import options
from metalfleet.kube.resources.guard import lifecycle_inputs
from metalfleet.kube.resources.hook import HOOK_KIND, Hook, HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_ACCOUNT = SERVICE_ACCOUNT.ref("metalfleet", "kube-system")
_TIMEOUT = 600


def _token(rotation: int) -> Object:
    return token_secret(_ACCOUNT, f"-{rotation}" if rotation else "")


def admin_login(manager: "Api", cluster: NamedCluster) -> tuple[Object, Object]:
    """The server and the user. That certificate lasts a year, so it is used only to issue a token."""
    secret = SECRET.ref(f"{cluster.name}-kubeconfig", cluster.namespace)
    if not (text := secret_text(manager.get(secret), "value")):
        raise Pending(f"{secret} does not exist yet")
    return kubeconfig.self_contained(text, secret)


def token_kubeconfig(server: Object, user: Object, rotation: int = 0) -> str:
    """For an administrator's service account. Raises `Pending` until the cluster has issued its token."""
    from metalfleet.kube.client.api import Api

    api = Api(server, user)
    api.apply(SERVICE_ACCOUNT.new(_ACCOUNT.name, _ACCOUNT.namespace))
    api.apply(binding(_ACCOUNT.name, _ACCOUNT, "cluster-admin"))
    if not (token := secret_text(api.apply(secret := _token(rotation)), "token")):
        raise Pending(f"{Ref.of(secret)} has no token yet")
    return yaml.safe_dump(kubeconfig.single(server, {"token": token}))


def _rotations(api: "Api") -> set[int]:
    """Those of the tokens on the cluster."""
    pattern = re.compile(rf"{re.escape(Ref.of(_token(0)).name)}(?:-(\d+))?")
    names = (each["metadata"]["name"] for each in api.list(SECRET, _ACCOUNT.namespace, metadata_only=True))
    return {int(match[1] or 0) for match in map(pattern.fullmatch, names) if match}


def other_tokens(api: "Api", cluster: str, rotation: int) -> Iterator[Consequence]:
    """For a reclaim. Only the state knows of a token to revoke, so any other would stay valid for ever."""
    found, subject = _rotations(api), f"cluster {cluster}: tokenRotation"
    if found and rotation not in found:
        yield refusal(subject, f"is {max(found)} on the cluster; reclaim with that, and raise it afterwards")
        return
    for other in sorted(found - {rotation}):
        yield refusal(
            subject, f"a rotation did not finish; delete {Ref.of(_token(other))} to revoke that token"
        )


class Login(NamedCluster):
    rotation: int
    kubeconfig: Any = None
    """For a Hook that is on no manager."""


class LoginHook(HookLifecycle):
    """On the manager; or, for a cluster that manages itself, with the login that it had last."""

    settings: Login

    def on_apply(self) -> list[str]:
        token = Ref.of(_token(self.settings.rotation))
        return [
            f"on cluster {self.settings.name}, makes {_ACCOUNT} an administrator, with the token of {token}"
        ]

    def assess(self, change: Change[Login]) -> Iterator[Consequence]:
        from metalfleet.kube.client.api import Api
        from metalfleet.kube.client.read_only import ReadOnlyApi

        if reclaiming.current() and self.online and (given := change.new):
            with suppress(Pending, Failure):  # `apply` tells of a cluster that cannot be reached.
                there = ReadOnlyApi(Api(*admin_login(self.api, given)))
                yield from other_tokens(there, given.name, given.rotation)

    def apply(self) -> None:
        given = self.settings
        login = (
            kubeconfig.select(self.credential or given.kubeconfig, None)
            if given.kubeconfig
            else admin_login(self.api, given)
        )
        self.credential = token_kubeconfig(*login, given.rotation)


class RevocationHook(HookLifecycle):
    settings: Login
    rules = {HOOK_KIND.kind: {DELETED: ASSESSED}}

    def on_delete(self) -> list[str]:
        return [f"deletes {Ref.of(_token(self.settings.rotation))}, unless the cluster itself goes"]

    def assess(self, change: Change[Login]) -> Iterator[Consequence]:
        if not change.new:
            effect = "metalfleet's old token is revoked, so copies of its `kubeconfig` output stop working"
            yield Consequence(Level.DISRUPTIVE, effect, f"cluster {self.settings.name}")

    def delete(self) -> None:
        from metalfleet.kube.client.api import RejectedError

        with suppress(RejectedError):  # It is revoked already.
            client({"kubeconfig": self.settings.kubeconfig}).delete(Ref.of(_token(self.settings.rotation)))


def own_hook(name: str, lifecycle: type[HookLifecycle], login: Login, opts: pulumi.ResourceOptions) -> Hook:
    """One that brings its own login."""
    inputs = {"cluster": login.name, "what": f"the token of cluster {login.name}", "timeout": _TIMEOUT}
    return Hook(name, inputs | lifecycle_inputs(lifecycle, login), opts)


def revocable(
    name: str, login: Login, *, machines: pulumi.Resource, parent: pulumi.Resource
) -> pulumi.Output[str]:
    """The login's kubeconfig, for everything else to use.

    :param machines: The resource whose deletion ends the cluster.
    """
    always = pulumi.ResourceOptions(deleted_with=machines, protect=False, retain_on_delete=False)
    hook = own_hook(f"{name}-token-{login.rotation}", RevocationHook, login, options(parent, (), always))
    return following(login.kubeconfig, hook)


def following(text: pulumi.Input[str], resource: pulumi.Resource) -> pulumi.Output[str]:
    """The same secret, whose users come after that resource. It stays known while the resource changes."""
    return pulumi.Output.secret(pulumi.Output.all(text, resource.urn).apply(lambda both: str(both[0])))
