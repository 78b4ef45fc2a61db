"""Service accounts, their tokens and their roles."""

from metalfleet.kube.objects import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    Object,
    Ref,
)


def token_secret(account: Ref, suffix: str = "") -> Object:
    """The cluster fills it with a token that never expires."""
    return SECRET.new(
        f"{account.name}-token{suffix}",
        account.namespace,
        annotations={"kubernetes.io/service-account.name": account.name},
        type="kubernetes.io/service-account-token",
    )


def binding(name: str, account: Ref, role: str, *, within: str | None = None) -> Object:
    """Gives an account a ClusterRole, everywhere or within one namespace."""
    return (ROLE_BINDING if within else CLUSTER_ROLE_BINDING).new(
        name,
        within,
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": CLUSTER_ROLE.kind, "name": role},
        subjects=[{"kind": SERVICE_ACCOUNT.kind, "name": account.name, "namespace": account.namespace}],
    )
