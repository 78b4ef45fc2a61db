"""Every default version. Renovate reads the comment above each one (see `renovate.json`).

Moving a default upgrades no cluster: a stack that relied on the old value stops at its next preview
and asks for the version by name. One that is built into a self-managed cluster's machines stays as it is.
"""

# renovate: datasource=github-releases depName=cert-manager/cert-manager
CERT_MANAGER = "v1.21.1"

# renovate: datasource=github-releases depName=metal3-io/baremetal-operator
BARE_METAL_OPERATOR = "v0.13.2"
# renovate: datasource=github-releases depName=metal3-io/ironic-standalone-operator
IRONIC_OPERATOR = "v0.11.0"
# Follows the operator, not Ironic's own releases: Metal3 tests Bare Metal Operator 0.13 with this one.
IRONIC = "35.0"

# renovate: datasource=github-releases depName=rancher/rancher extractVersion=^v(?<version>.+)$
RANCHER = "2.15.0"
# By Rancher's minor version, since each chart fits one. The CRD chart has the same version.
RANCHER_BACKUP = {
    "2.12": "107.1.5+up8.1.5",
    "2.13": "108.0.4+up9.0.4",
    "2.14": "109.0.5+up10.0.5",
    "2.15": "110.0.0+up11.0.0",
}
# renovate: datasource=github-releases depName=loft-sh/vcluster extractVersion=^v(?<version>.+)$
VCLUSTER = "0.36.1"
# Inside the virtual cluster. It follows the chart's own default, and what Rancher supports.
VCLUSTER_KUBERNETES = "v1.36.0"
# By Harvester's minor version: the vcluster chart, Kubernetes and Rancher. From harvester/experimental-addons,
# which has no manifest for 1.9; that row has the oldest Rancher that can manage it.
VCLUSTER_ADDON = {
    "1.7": ("v0.30.0", "v1.34.2", "2.13.1"),
    "1.8": ("v0.30.0", "v1.35.4", "2.14.0"),
    "1.9": ("v0.30.0", "v1.35.4", "2.15.0"),
}
VCLUSTER_ADDON_HARVESTER = "1.8"

# renovate: datasource=github-releases depName=harvester/harvester
HARVESTER = "v1.8.2"
# renovate: datasource=helm depName=harvester registryUrl=https://harvester.github.io/harvester-ui-extension
HARVESTER_UI_EXTENSION = "1.8.2"

# renovate: datasource=helm depName=fleetconfig-controller registryUrl=https://open-cluster-management.io/helm-charts
FLEETCONFIG_CONTROLLER = "0.3.5"
# renovate: datasource=helm depName=cluster-proxy registryUrl=https://open-cluster-management.io/helm-charts
CLUSTER_PROXY = "0.11.0"
# renovate: datasource=helm depName=managed-serviceaccount registryUrl=https://open-cluster-management.io/helm-charts
MANAGED_SERVICEACCOUNT = "0.10.0"
# renovate: datasource=github-releases depName=open-cluster-management-io/ocm
OCM_BUNDLE = "v1.3.1"

# Follows RANCHER, whose Turtles can install only this one.
# renovate: datasource=github-releases depName=kubernetes-sigs/cluster-api
CLUSTER_API = "v1.13.3"
# renovate: datasource=github-releases depName=kubernetes-sigs/kind
KIND = "v0.32.0"
# renovate: datasource=docker depName=kindest/node
KIND_NODE = "v1.35.5@sha256:ce977ae6d65918d0b58a5f8b5e940429c2ce42fa3a5619ec2bbc60b949c0ac95"
# The load balancer that Cluster API's Docker provider starts by default.
KIND_HAPROXY = "v20230606-42a2262b"
# renovate: datasource=github-releases depName=kubernetes-sigs/cluster-api-operator extractVersion=^v(?<version>.+)$
CLUSTER_API_OPERATOR = "0.28.0"
# renovate: datasource=github-releases depName=rancher/rke2
RKE2 = "v1.35.7+rke2r1"
# renovate: datasource=github-releases depName=rancher/cluster-api-provider-rke2
RKE2_PROVIDER = "v0.25.0"
# renovate: datasource=github-releases depName=kubernetes-sigs/cluster-api-provider-aws
AWS_PROVIDER = "v2.11.1"
# renovate: datasource=github-releases depName=kubernetes-sigs/cluster-api-provider-vsphere
VSPHERE_PROVIDER = "v1.16.1"
# renovate: datasource=github-releases depName=rancher-sandbox/cluster-api-provider-harvester
HARVESTER_PROVIDER = "v0.10.1"
# renovate: datasource=github-releases depName=metal3-io/cluster-api-provider-metal3
METAL3_PROVIDER = "v1.13.2"
# renovate: datasource=github-releases depName=metal3-io/ip-address-manager
METAL3_IPAM = "v1.13.2"
# renovate: datasource=github-releases depName=kube-vip/kube-vip
KUBE_VIP = "v1.2.3"
# renovate: datasource=helm depName=aws-cloud-controller-manager registryUrl=https://kubernetes.github.io/cloud-provider-aws
AWS_CLOUD_CONTROLLER_CHART = "0.0.11"

# renovate: datasource=github-releases depName=pulumi/pulumi
PULUMI = "v3.277.0"
# The oldest that is supported, which is also the newest on conda-forge.
OLDEST_PULUMI = "3.125.0"
# renovate: datasource=conda depName=conda-forge/etcd
ETCD = "3.4.16"
# renovate: datasource=conda depName=conda-forge/kubernetes-server
SANDBOX_KUBERNETES = "1.34.3"
# renovate: datasource=conda depName=conda-forge/kubernetes-helm
HELM = "4.2.0"
# renovate: datasource=conda depName=conda-forge/crane
CRANE = "0.21.6"
# renovate: datasource=github-releases depName=pulumi/pulumi-command
COMMAND_PROVIDER = "v1.2.1"
# These two and the constraint in pyproject.toml move together: the second is the commit of the first.
KUBERNETES_PROVIDER = "v4.25.0"
KUBERNETES_PROVIDER_MODULE = "v4.0.0-20260115033456-f47bc2d6f199"
