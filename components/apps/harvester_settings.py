"""When a running Harvester has acted on a patch of one of its Settings."""

import json
from typing import Any

from metalfleet.components.rancher import harvester
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.objects import Object, Ref, condition, without_zeros

_BACKUP_TARGET = harvester.SETTING.ref("backup-target")
_LOGIN = ("accessKeyId", "secretAccessKey")
_HASHED = """
    additional-ca additional-guest-memory-overhead-ratio auto-disk-provision-paths auto-rotate-rke2-certs
    cluster-pod-security-standard cluster-registration-url containerd-registry http-proxy instance-manager-resources
    kubeconfig-default-token-ttl-minutes kubevirt-migration log-level longhorn-v2-data-engine-enabled
    max-hotplug-ratio ntp-servers overcommit-config ssl-certificates ssl-parameters vip-pools
"""
"""Those with a syncer in pkg/controller/master/setting of v1.8.2. Most others are only read when they are needed."""


def _target(setting: Object) -> dict[str, Any]:
    try:
        found = json.loads(setting.get("value") or "{}")
    except (ValueError, TypeError):
        return {}
    return without_zeros(found) if isinstance(found, dict) else {}


def state(setting: Object) -> State:
    configured = condition(setting, "configured")
    if configured.get("status") == "False" and configured.get("message"):
        return State("failing", failed=True, message=configured["message"])
    if not setting.get("value"):
        return READY
    if Ref.of(setting) == _BACKUP_TARGET:
        # The controller takes S3's login out of the value once it has passed it on to Longhorn.
        target = _target(setting)
        has_login = target.get("type") == "s3" and any(key in target for key in _LOGIN)
        return READY if configured.get("status") == "True" and not has_login else State("not applied yet")
    return harvester.setting_state(setting) if setting["metadata"]["name"] in _HASHED.split() else READY


def as_stored(obj: Object, live: Object | None) -> Object:
    """`obj` with the live value, if that is the declared backup target less its login."""
    if not live or Ref.of(obj) != _BACKUP_TARGET or not (declared := _target(obj)):
        return obj
    is_same = _target(live) == {key: value for key, value in declared.items() if key not in _LOGIN}
    return obj | {"value": live["value"]} if is_same else obj
