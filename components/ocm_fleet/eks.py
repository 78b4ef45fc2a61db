"""The IAM names that OCM expects on EKS. See pkg/common/helpers/aws.go of open-cluster-management.io/ocm."""

import hashlib
import re

from metalfleet.components.ocm_fleet.fields import ARN
from metalfleet.components.ocm_fleet.kinds import ANNOTATION_PREFIX


def _account_and_name(arn: str) -> tuple[str, ...]:
    parts = re.fullmatch(ARN, arn)
    assert parts is not None
    return parts.groups()


def _suffix(hub: str, spoke: str) -> str:
    joined = "#".join([*_account_and_name(hub), *_account_and_name(spoke)])
    return hashlib.md5(joined.encode(), usedforsecurity=False).hexdigest()


def hub_role(hub: str) -> str:
    return f"{_account_and_name(hub)[1]}_managed-cluster-identity-creator"


def spoke_role(hub: str, spoke: str) -> str:
    return f"ocm-managed-cluster-{_suffix(hub, spoke)}"


def identity_annotations(hub: str, spoke: str) -> dict[str, str]:
    """The IRSA driver reads these, and the controller removes every such annotation that a Spoke lacks."""
    return {
        f"{ANNOTATION_PREFIX}/managed-cluster-arn": spoke,
        f"{ANNOTATION_PREFIX}/managed-cluster-iam-role-suffix": _suffix(hub, spoke),
    }
