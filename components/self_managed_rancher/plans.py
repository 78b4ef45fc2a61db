"""The plan of each Step. Deleting a Step uses the plan that was saved last, so each holds all that it needs."""

import json
from typing import Any

from pydantic import SecretStr

from metalfleet.catalog import artifacts
from metalfleet.catalog.artifacts import Chart
from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api.images import preloaded
from metalfleet.components.cluster_api.infrastructure.docker import NODE_IMAGE, SOCKET, Docker
from metalfleet.components.cluster_api.objects import ClusterObjects
from metalfleet.components.cluster_api.providers import providers
from metalfleet.components.common import cert_manager
from metalfleet.components.self_managed_rancher import images
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.components.self_managed_rancher.host_supply import HostSupply, Objects
from metalfleet.components.self_managed_rancher.pivot.pivot_cluster import Staged, staged
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.apply.registry import login_members
from metalfleet.kube.client.kubeconfig import is_inline
from metalfleet.kube.ids import id_of
from metalfleet.kube.objects import Object, Ref, without_none
from metalfleet.kube.resources.declared import transformed

Data = dict[str, Any]


class Plans:
    def __init__(self, args: SelfManagedRancherArgs, sources: Sources, supply: HostSupply | None) -> None:
        self.args, self.sources = args, sources
        self.supply = supply and supply.transformed(args.cluster_name)
        self.cluster = {"name": args.cluster_name, "namespace": args.namespace}
        self.providers = [preloaded(each, sources) for each in providers(args)]

    def place(self) -> Data:
        """Which cluster, and where the temporary one is."""
        bootstrap = self.args.bootstrap
        temporary = bootstrap.to_dict("context", "docker_network")
        if kubeconfig := bootstrap.kubeconfig:
            inline = isinstance(kubeconfig, str) and is_inline(kubeconfig)
            temporary["kubeconfig"] = SecretStr(str(kubeconfig)) if inline else kubeconfig
        else:
            mounts = [SOCKET] if isinstance(self.args.infrastructure, Docker) else []
            temporary |= {**images.kind_node(bootstrap.image or NODE_IMAGE, self.sources), "mounts": mounts}
        return {**self.cluster, "temporary": temporary, "timeout": self.args.timeout_seconds}

    def ironic(self) -> Data:
        """The Ironic of each side. The address is the same, and the interface may not be."""
        if self.supply is None:
            return {}
        [[final]], bootstrap = self.supply.ironic.members.values(), self.args.bootstrap
        networking = final["spec"]["networking"] | {
            "interface": bootstrap.provisioning_interface,
            "macAddresses": None,
        }
        spec = final["spec"] | {
            "networking": without_none(networking),
            "nodeSelector": bootstrap.node_selector,
        }
        return {"ironic": {"final": final, "temporary": final | {"spec": without_none(spec)}}}

    def moving(self) -> Data:
        return {
            **self.place(),
            **self.ironic(),
            "providers": [each._asdict() for each in self.providers],
        }

    def _chart(self, chart: Chart, namespace: str, values: Object) -> Data:
        location, repository = self.sources.chart(chart)
        found = {"location": location, "repository": repository, "version": chart.version}
        return {"name": chart.name, "namespace": namespace, "values": values, **found}

    def furnishing(self) -> Data:
        """With all that a temporary cluster needs before any object can be on it."""
        bootstrap, certificates, supply = self.args.bootstrap, self.args.rancher.cert_manager, self.supply
        operator = artifacts.CLUSTER_API_OPERATOR.at(
            bootstrap.operator_version, bootstrap.operator_repository
        )
        charts = [
            self._chart(
                artifacts.CERT_MANAGER.at(certificates.version, certificates.repository),
                "cert-manager",
                cert_manager.chart_values(certificates, self.sources),
            ),
            self._chart(operator, "capi-operator-system", images.operator_values(operator, self.sources)),
        ]
        sets = (
            {
                "operator": supply.operator,
                "ironic-operator": supply.ironic_operator,
                "ironic-secrets": supply.ironic_secrets,
            }
            if supply
            else {}
        )
        return {
            **self.moving(),
            "charts": charts,
            "registry": staged(
                "registry", login_members(self.sources, *(each["namespace"] for each in charts))
            ),
            "sets": [_staged(name, each) for name, each in sets.items()],
        }

    def bootstrap(self, objects: ClusterObjects) -> Data:
        plan, infrastructure = self.furnishing(), self.args.infrastructure
        if self.supply:
            first = self.supply.ironic._replace(members={"Ironic": [plan["ironic"]["temporary"]]})
            plan["sets"] += [_staged("ironic", first), _staged("hosts", self.supply.hosts)]
        plan["sets"].append(
            staged("cluster", transformed(objects.control_plane | objects.workers, self.args.cluster_name))
        )
        if isinstance(infrastructure, Docker) and infrastructure.desktop:
            plan["publishedBy"] = f"{self.args.cluster_name}-lb"
        if self.args.token_rotation:
            plan["tokenRotation"] = self.args.token_rotation
        return plan

    def teardown(self, objects: ClusterObjects) -> Data:
        """What may be left once the Cluster has gone, by address only."""
        sets = {"cluster": Objects(objects.control_plane | objects.workers, SetLifecycle)}
        sets |= {"hosts": self.supply.hosts} if self.supply else {}
        leftovers = [
            {
                "name": name,
                "rules": id_of(each.lifecycle),
                "settings": json.dumps({"timeout": self.args.timeout_seconds, **each.settings.saved()}),
                "members": {key: [Ref.of(obj) for obj in member] for key, member in each.members.items()},
            }
            for name, each in sets.items()
        ]
        return {**self.place(), "leftovers": leftovers}


def _staged(name: str, objects: Objects) -> Staged:
    return staged(name, objects.members, objects.lifecycle, **objects.settings.saved())
