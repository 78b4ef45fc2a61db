"""The objects and chart values of rancher-backup, as plain data."""

import base64
import hashlib
import json
from typing import Any

from pydantic import SecretStr

from metalfleet.base.computed import derived_secret
from metalfleet.components.rancher.backup_args import BackupArgs, BackupS3Args
from metalfleet.kube.objects import DEPLOYMENT, SECRET, Kind, Object, condition, encode, without_none

_GROUP = "resources.cattle.io/v1"
BACKUP = Kind(_GROUP, "Backup")
RESOURCE_SET = Kind(_GROUP, "ResourceSet")
RESTORE = Kind(_GROUP, "Restore")

BACKUP_NAMESPACE = "cattle-resources-system"
OPERATOR = DEPLOYMENT.ref("rancher-backup", BACKUP_NAMESPACE)
ENCRYPTION = SECRET.ref("metalfleet-encryption", BACKUP_NAMESPACE)
ENCRYPTION_FILE = "encryption-provider-config.yaml"
_LOGIN = "metalfleet-s3"
PURPOSE = "metalfleet.io/purpose"
"""Label on the Backups and Restores that metalfleet makes."""


def _key(secret: SecretStr) -> dict[str, str]:
    """A file names the key that it was encrypted with, so the name follows from the key."""
    key = hashlib.sha256(secret.get_secret_value().strip().encode()).digest()
    return {"name": hashlib.sha256(key).hexdigest()[:12], "secret": base64.b64encode(key).decode()}


def _encryption(*secrets: SecretStr) -> str:
    """Every kind, since Tokens and registration tokens are no Secrets. The first key encrypts."""
    keys = {key["name"]: key for key in map(_key, secrets)}
    resources = {"resources": ["*.*"], "providers": [{"secretbox": {"keys": [*keys.values()]}}]}
    config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    return json.dumps(config | {"resources": [resources]})


def key_names(config: str) -> list[str]:
    """Those in the text of `ENCRYPTION_FILE`; none if somebody else has written it."""
    try:
        return [
            key["name"] for key in json.loads(config)["resources"][0]["providers"][0]["secretbox"]["keys"]
        ]
    except (ValueError, LookupError, TypeError):
        return []


def backup_secrets(args: BackupArgs) -> list[Object]:
    secrets = [
        SECRET.new(
            ENCRYPTION.name,
            BACKUP_NAMESPACE,
            stringData={
                ENCRYPTION_FILE: derived_secret(
                    _encryption, args.encryption_key, *args.previous_encryption_keys
                )
            },
        )
    ]
    if args.s3.access_key:
        secrets.append(
            SECRET.new(_LOGIN, BACKUP_NAMESPACE, stringData=args.s3.to_dict("access_key", "secret_key"))
        )
    return secrets


def storage(s3: BackupS3Args) -> dict[str, Any]:
    """What the spec of a Backup and of a Restore have in common."""
    login = {"credentialSecretName": _LOGIN, "credentialSecretNamespace": BACKUP_NAMESPACE}
    location = {
        **s3.to_dict("endpoint", "folder", "region"),
        "bucketName": s3.bucket,
        "endpointCA": s3.ca and encode(s3.ca),
        **(login if s3.access_key else {}),
    }
    return {"storageLocation": {"s3": without_none(location)}, "encryptionConfigSecretName": ENCRYPTION.name}


def error_of(live: Object | None) -> str:
    """Of a Backup or a Restore. The operator goes on retrying, and drops the condition when that works."""
    reconciling = condition(live, "Reconciling")
    return str(reconciling.get("message", "")) if reconciling.get("reason") == "Error" else ""
