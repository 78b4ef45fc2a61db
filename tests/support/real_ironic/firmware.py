"""The operator's controllers for HostFirmwareSettings and HostFirmwareComponents, run at the start of a pass.

Unlike the operator they make no blank objects, so that only the scenarios about firmware pay for them.
"""

from metalfleet.kube.objects import Kind, Ref, dig

SETTINGS, COMPONENTS, POLICY, SCHEMA = (
    Kind("metal3.io/v1alpha1", kind)
    for kind in ("HostFirmwareSettings", "HostFirmwareComponents", "HostUpdatePolicy", "FirmwareSchema")
)
_RULE = (
    "attribute_type",
    "allowable_values",
    "lower_bound",
    "upper_bound",
    "min_length",
    "max_length",
    "read_only",
)
_VERSIONS = {
    "component": "component",
    "initialVersion": "initial_version",
    "currentVersion": "current_version",
}


class Firmware:
    def __init__(self, api, node, host, now):
        self._api, self._node, self._ref, self._now = api, node, Ref.of(host), now
        self._settings, self._components = self._get(SETTINGS), self._get(COMPONENTS)

    def _get(self, kind):
        return self._api.get(self._ref._replace(kind=kind.kind))

    def read(self):
        if self._settings:
            listed = [each for each in self._node.report("bios") if "Password" not in each["name"]]
            rules = {
                each["name"]: {key: each[key] for key in _RULE if each[key] is not None} for each in listed
            }
            named = {"name": self._ref.name, "namespace": self._ref.namespace}
            self._api.apply(SCHEMA.new(*named.values(), spec={"schema": rules}), manager="baremetal-operator")
            status = {"settings": {each["name"]: each["value"] for each in listed}, "schema": named}
            self._settings["status"] = self._settings.get("status", {}) | status
            self._save(self._settings, bool(self._new_settings()))
        if self._components:
            components = [
                {key: each[field] or "" for key, field in _VERSIONS.items()}
                for each in self._node.report("firmware")
            ]
            self._components["status"] = self._components.get("status", {}) | {"components": components}
            self._save(self._components, bool(self._new_updates()))

    def _save(self, obj, changed):
        common = {"reason": "Success", "message": "", "lastTransitionTime": self._now}
        common["observedGeneration"] = obj["metadata"]["generation"]
        conditions = [
            {"type": "ChangeDetected", "status": str(changed), **common},
            {"type": "Valid", "status": "True", **common},
        ]
        status = obj["status"] | {"conditions": conditions, "lastUpdated": self._now}
        self._api.patch(Ref.of(obj), {"status": status}, status=True, manager="baremetal-operator")

    def _new_settings(self):
        reported = dig(self._settings, "status", "settings", default={})
        wanted = dig(self._settings, "spec", "settings", default={})
        return [
            {"name": name, "value": value}
            for name, value in wanted.items()
            if reported.get(name) != str(value)
        ]

    def _new_updates(self):
        begun = dig(self._components, "status", "updates", default=[])
        return [each for each in dig(self._components, "spec", "updates", default=[]) if each not in begun]

    def steps(self, *, by_policy=False):
        if by_policy and not self._get(POLICY):
            return []
        wanted = {
            ("bios", "apply_configuration"): self._new_settings(),
            ("firmware", "update"): self._new_updates(),
        }
        return [
            {"interface": interface, "step": step, "args": {"settings": settings}}
            for (interface, step), settings in wanted.items()
            if settings
        ]

    def begun(self):
        if self._new_updates():
            status = {"updates": self._components["spec"]["updates"]}
            self._api.patch(
                Ref.of(self._components), {"status": status}, status=True, manager="baremetal-operator"
            )
