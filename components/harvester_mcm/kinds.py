"""The kinds that Harvester and its node driver add."""

from metalfleet.kube.objects import Kind

IMAGE = Kind("harvesterhci.io/v1beta1", "VirtualMachineImage")
CLUSTER_NETWORK = Kind("network.harvesterhci.io/v1beta1", "ClusterNetwork")
VLAN_CONFIG = Kind("network.harvesterhci.io/v1beta1", "VlanConfig")
VLAN_STATUS = Kind("network.harvesterhci.io/v1beta1", "VlanStatus")
NETWORK = Kind("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition")
IP_POOL = Kind("loadbalancer.harvesterhci.io/v1beta1", "IPPool")
VM = Kind("kubevirt.io/v1", "VirtualMachine")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass")
BUDGET = Kind("policy/v1", "PodDisruptionBudget")
LOAD_BALANCER = Kind("loadbalancer.harvesterhci.io/v1beta1", "LoadBalancer")
MACHINE_CONFIG = Kind("rke-machine-config.cattle.io/v1", "HarvesterConfig")
