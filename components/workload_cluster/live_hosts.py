"""Whether the hosts, as they are now, can give a control plane or pool the machines that an edit asks for.

See `chooseHost` and `getBMHMacByName` in the Metal3 provider.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.components.cluster_api import kinds, nodes
from metalfleet.components.common.fields import leaves
from metalfleet.components.common.metal3 import HOST, PAUSED, may_be_taken
from metalfleet.kube.apply.ownership import OWNER, RELEASED, Owner
from metalfleet.kube.client.polling import fetch
from metalfleet.kube.objects import Object, Ref, annotation, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_HOLDS = (PAUSED, "capm3.metal3.io/unhealthy", "capi.metal3.io/unhealthy")


def _user(host: Object) -> str | None:
    return (label(host, kinds.CLUSTER_NAME) or "another") if dig(host, "spec", "consumerRef") else None


def _obstacle(host: Object | None) -> str | None:
    """A host that is not there yet is enrolled by this run."""
    if host and (user := _user(host)):
        return f"a node of {user}"
    return next((key for key in _HOLDS if annotation(host, key) is not None), None)


class GroupHosts:
    """:param objects: All those of the cluster.
    :param planned: The hosts of the stack that the group may take.
    """

    def __init__(self, api: "Api", group: Object, objects: Sequence[Object], planned: Sequence[str]) -> None:
        self._api, self._group, self._planned = api, group, planned
        self._cluster = nodes.cluster_of(group)
        by_name = {(obj["kind"], Ref.of(obj).name): obj for obj in objects}
        machine = dig(group, "spec", "machineTemplate", "spec") or group["spec"]["template"]["spec"]
        template = by_name["Metal3MachineTemplate", machine["infrastructureRef"]["name"]]["spec"]["template"][
            "spec"
        ]
        data = by_name.get(("Metal3DataTemplate", template["dataTemplate"]["name"]))
        self._interfaces = {value for path, value in leaves(data or {}) if path[-1] == "fromHostInterface"}
        selector = ",".join(
            f"{key}={value}" for key, value in template["hostSelector"]["matchLabels"].items()
        )
        self._matching = {
            Ref.of(each).name: each for each in api.list(HOST, self._cluster.namespace, labels=selector)
        }
        relabelled = fetch(
            api, (HOST.ref(name, self._cluster.namespace) for name in planned if name not in self._matching)
        )
        self._hosts = self._matching | {ref.name: host for ref, host in relabelled.items()}

    def trespasses(
        self, subject: str, owner: Owner, *, shares: bool, is_first: bool
    ) -> Iterator[Consequence]:
        """The provider also sees hosts that are in no inventory of this stack."""
        foreign, planned = [], {*self._planned}
        for name, host in self._hosts.items():
            is_ours = name in planned or owner.same_stack(host)
            if (user := _user(host)) == self._cluster.name or (is_ours and name not in planned):
                continue
            if (user and not shares) or not (is_ours or label(host, OWNER) in (None, RELEASED)):
                foreign.append(name)
            elif not is_ours:
                is_cleaned = dig(host, "spec", "automatedCleaningMode") != "disabled"
                yield may_be_taken(name, is_cleaned=is_cleaned, is_first=is_first)
        if foreign:
            yield refusal(
                subject,
                f"a hostSelector reaches {abbreviate(foreign)}, of another stack or cluster; narrow it",
            )

    def missing_interfaces(self, subject: str) -> Iterator[Consequence]:
        for name, host in self._hosts.items():
            found = [each.get("name", "") for each in dig(host, "status", "hardware", "nics", default=[])]
            if found and name in self._planned and (missing := sorted(self._interfaces - {*found})):
                has = abbreviate(sorted({*found}))
                yield refusal(
                    name, f"has no interface {missing[0]}, so it could not join {subject}; it has {has}"
                )

    def shortage(self, subject: str, surge: int, returned: int) -> Iterator[Consequence]:
        """:param returned: How many hosts the cluster's other groups give back in the same edit."""
        own = {each.name for each in nodes.nodes_of(self._api, self._group, with_deleted=True) if each.host}
        others = {name: _obstacle(self._hosts.get(name)) for name in self._planned if name not in own}
        blocked = {name: why for name, why in others.items() if why}
        siblings = sum(why == f"a node of {self._cluster.name}" for why in blocked.values())
        free = len(others) - len(blocked) + min(returned, siblings)
        if free < (needed := self._group["spec"]["replicas"] + surge - len(own)):
            reasons = abbreviate([f"{name} ({why})" for name, why in blocked.items()])
            yield refusal(
                subject,
                f"needs {needed} more hosts and can take {free}, as it cannot take {reasons}. Free or add one "
                "with an earlier `up`, or set `maxSurge: 0`",
            )
