"""What a Harvester cluster says about itself."""

import hashlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.versions import numbers
from metalfleet.components.rancher import agent
from metalfleet.components.rancher.kinds import FEATURE, MULTI_CLUSTER, is_on
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, Kind, Object, annotation, condition, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

SYSTEM_NAMESPACE = "harvester-system"
SETTING = Kind("harvesterhci.io/v1beta1", "Setting")
"""Not Rancher's kind of the same name, which a Harvester also has."""
UPGRADE = Kind("harvesterhci.io/v1beta1", "Upgrade")
SERVER = DEPLOYMENT.ref("harvester", SYSTEM_NAMESPACE)
VIP = CONFIG_MAP.ref("vip", SYSTEM_NAMESPACE)
REGISTRATION = SETTING.ref("cluster-registration-url")
ADDITIONAL_CA = SETTING.ref("additional-ca")
HASH = "harvesterhci.io/hash"


def is_harvester(api: "Api") -> bool:
    return api.get(SETTING.ref("server-version")) is not None


def version(api: "Api") -> str:
    """Such as `v1.8.2` or `v1.2.0-rc2`. A development build says `dev` or ends in `-head`."""
    setting = api.get(SETTING.ref("server-version"))
    if setting is None:
        raise Failure(f"{api.server} is not a Harvester; name a cluster that is")
    return str(setting.get("value") or "dev")


def oldest_rancher(release: str) -> int:
    """The minor version of the oldest Rancher 2 that can manage it, or load its UI extension: 14 for 1.8."""
    return numbers(release)[1] + 6


def vip(api: "Api") -> str:
    if address := dig(api.get(VIP), "data", "ip"):
        return str(address)
    raise Failure(f"{api.server} has no address in {VIP}; check that it is a Harvester with a VIP")


def setting_hash(setting: Object) -> str:
    patched = annotation(setting, "harvesterhci.io/upgrade-patched") or ""
    return hashlib.sha224(f"{setting.get('value', '')}{patched}".encode()).hexdigest()


def setting_state(setting: Object) -> State:
    """Whether Harvester has acted on the present value. Only for settings that have a handler."""
    configured = condition(setting, "configured")
    if configured.get("status") == "False" and configured.get("message"):
        return State("failing", message=configured["message"])
    # The condition can be left over from the previous value; the hash cannot.
    return READY if annotation(setting, HASH) == setting_hash(setting) else State("not applied yet")


def registration_url(api: "Api") -> str:
    """Empty if there is none. It holds a token: never show it."""
    value = str(dig(api.get(REGISTRATION), "value", default=""))
    try:
        return str(dig(json.loads(value), "url", default=""))
    except ValueError:
        return value


def verified(url: str) -> str:
    """The value of `cluster-registration-url` that keeps TLS verified. A bare URL is fetched with no check."""
    return json.dumps({"url": url, "insecureSkipTLSVerify": False})


def imported_into(api: "Api") -> str | None:
    """The URL of the Rancher that manages the cluster, which need not be a Harvester."""
    if url := registration_url(api):
        parts = urlsplit(url)
        return f"{parts.scheme}://{parts.netloc}" if parts.netloc else "another Rancher"
    return agent.server(api)


def manages_clusters(api: "Api") -> bool:
    """Whether the embedded Rancher has multi-cluster management on."""
    return is_on(api.get(FEATURE.ref(MULTI_CLUSTER)))


def running_upgrade(api: "Api") -> str | None:
    """The name of the Upgrade that is under way."""
    for upgrade in api.list(UPGRADE, SYSTEM_NAMESPACE, metadata_only=True):
        if label(upgrade, "harvesterhci.io/upgradeState") not in ("Succeeded", "Failed"):
            return str(upgrade["metadata"]["name"])
    return None


def upgrade_refusals(api: "Api") -> Iterator[Consequence]:
    if name := running_upgrade(api):
        yield refusal(
            f"Upgrade {SYSTEM_NAMESPACE}/{name}", "Harvester is upgrading; run again once it is done"
        )
