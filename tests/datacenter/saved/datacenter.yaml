BareMetalOperator$Guard::bare-metal:
  code: ['metalfleet.components.bare_metal.modes:mode_change', 'metalfleet.kube.guard:GuardProvider']
  frozen: {namespace: metal3}
BareMetalOperator$ObjectSet::bare-metal-hosts:
  code: ['metalfleet.components.bare_metal.host_rules:HostRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [BareMetalHost metal3/rack1-db, BareMetalHost metal3/rack1-n1, BareMetalHost metal3/rack1-n2, BareMetalHost metal3/rack1-n3, BareMetalHost metal3/rack1-n4, Secret metal3/rack1-db-bmc, Secret metal3/rack1-n1-bmc, Secret metal3/rack1-n2-bmc, Secret metal3/rack1-n3-bmc, Secret metal3/rack1-n4-bmc]
BareMetalOperator$ObjectSet::bare-metal-ironic:
  code: ['metalfleet.components.bare_metal.ironic_rules:IronicRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Ironic ironic/ironic]
BareMetalOperator$ObjectSet::bare-metal-ironic-operator:
  code: ['metalfleet.components.bare_metal.operators:OperatorRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [ConfigMap ironic-standalone-operator-system/ironic-standalone-operator-ironic-standalone-operator-config, Deployment ironic-standalone-operator-system/ironic-standalone-operator-controller-manager, Namespace ironic-standalone-operator-system]
BareMetalOperator$ObjectSet::bare-metal-ironic-secrets:
  code: ['metalfleet.components.bare_metal.ironic_rules:IronicRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Certificate ironic/ironic-tls, Issuer ironic/ironic-tls, Namespace ironic]
BareMetalOperator$ObjectSet::bare-metal-namespace:
  code: ['metalfleet.kube.object_set:ObjectSetProvider', 'metalfleet.kube.rules:Rules']
  objects: [Namespace metal3]
BareMetalOperator$ObjectSet::bare-metal-operator:
  code: ['metalfleet.components.bare_metal.operators:OperatorRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [ConfigMap baremetal-operator-system/ironic, Deployment baremetal-operator-system/baremetal-operator-controller-manager, Namespace baremetal-operator-system]
BareMetalOperator$Wait::bare-metal-hosts-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator$Wait::bare-metal-ironic-operator-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator$Wait::bare-metal-ironic-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator$Wait::bare-metal-ironic-secrets-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator$Wait::bare-metal-operator-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator::bare-metal: {}
Cluster$Access::harvester-a:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$Access::harvester-lab:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$pulumi:providers:kubernetes::harvester-lab: {}
Cluster::harvester-a: {}
Cluster::harvester-lab: {}
HarvesterMcm$Cluster$Access::batch:
  code: ['metalfleet.kube.access:AccessProvider']
HarvesterMcm$Cluster$Access::shop:
  code: ['metalfleet.kube.access:AccessProvider']
HarvesterMcm$Cluster::batch: {}
HarvesterMcm$Cluster::shop: {}
HarvesterMcm$Guard::harvester-mcm:
  code: ['metalfleet.components.harvester_mcm.preflight:may_change', 'metalfleet.kube.guard:GuardProvider']
  frozen: {cluster: harvester-a, 'guest batch: cni': calico, 'guest batch: its list': guests, 'guest batch: namespace': batch, 'guest shop: cni': calico, 'guest shop: its list': guests, 'guest shop: namespace': shop, manager: rancher}
HarvesterMcm$Guard::harvester-mcm-import-importable:
  code: ['metalfleet.components.common.rancher.imports:is_importable', 'metalfleet.kube.guard:GuardProvider']
  frozen: {the Rancher id of harvester-a: c-m-b40eab00, whether harvester-a is a Harvester: true}
HarvesterMcm$Guard::harvester-mcm-protection:
  code: ['metalfleet.components.harvester_mcm.guest_rules:stays_while_protected', 'metalfleet.kube.guard:GuardProvider']
HarvesterMcm$Guard::harvester-mcm-removal:
  code: ['metalfleet.components.harvester_mcm.preflight:may_remove', 'metalfleet.kube.guard:GuardProvider']
HarvesterMcm$ObjectSet::harvester-mcm-guest-batch-accounts:
  code: ['metalfleet.components.harvester_mcm.rules:HarvesterRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [ClusterRole batch-batch-node-driver, ClusterRoleBinding batch-batch, ClusterRoleBinding batch-batch-node-driver, RoleBinding batch/batch-batch, RoleBinding batch/batch-batch-node-driver, Secret batch/batch-node-driver-token, Secret batch/batch-token, ServiceAccount batch/batch, ServiceAccount batch/batch-node-driver]
HarvesterMcm$ObjectSet::harvester-mcm-guest-batch-cluster:
  code: ['metalfleet.components.harvester_mcm.guest_rules:GuestRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster fleet-default/batch, HarvesterConfig fleet-default/batch-all-e2f0fbdf, Secret cattle-global-data/cc-4bb24efc9641, Secret fleet-default/batch-cloud-provider]
HarvesterMcm$ObjectSet::harvester-mcm-guest-shop-accounts:
  code: ['metalfleet.components.harvester_mcm.rules:HarvesterRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [ClusterRole shop-shop-node-driver, ClusterRoleBinding shop-shop, ClusterRoleBinding shop-shop-node-driver, RoleBinding shop/shop-shop, RoleBinding shop/shop-shop-node-driver, Secret shop/shop-node-driver-token, Secret shop/shop-token, ServiceAccount shop/shop, ServiceAccount shop/shop-node-driver]
HarvesterMcm$ObjectSet::harvester-mcm-guest-shop-cluster:
  code: ['metalfleet.components.harvester_mcm.guest_rules:GuestRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster fleet-default/shop, HarvesterConfig fleet-default/shop-servers-e4aba0bb, HarvesterConfig fleet-default/shop-workers-9706774b, Secret cattle-global-data/cc-8d9001d32c6a, Secret fleet-default/shop-cloud-provider]
HarvesterMcm$ObjectSet::harvester-mcm-image-default/ubuntu-29e86b65:
  code: ['metalfleet.components.harvester_mcm.images:ImageRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [VirtualMachineImage default/ubuntu-29e86b65]
HarvesterMcm$ObjectSet::harvester-mcm-import-cluster:
  code: ['metalfleet.components.common.rancher.imports:ImportRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster fleet-default/harvester-a]
HarvesterMcm$ObjectSet::harvester-mcm-namespace-batch:
  code: ['metalfleet.components.harvester_mcm.rules:NamespaceRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace batch]
HarvesterMcm$ObjectSet::harvester-mcm-namespace-shop:
  code: ['metalfleet.components.harvester_mcm.rules:NamespaceRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace shop]
HarvesterMcm$ObjectSet::harvester-mcm-networks:
  code: ['metalfleet.components.harvester_mcm.networks:NetworkRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [NetworkAttachmentDefinition default/vlan100]
HarvesterMcm$Wait::harvester-mcm-fit:
  code: ['metalfleet.components.harvester_mcm.shared:can_manage', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-guest-batch-logins:
  code: ['metalfleet.components.harvester_mcm.guest_identity:kubeconfigs', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-guest-batch-ready:
  code: ['metalfleet.components.harvester_mcm.guest_rules:is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-guest-batch-token:
  code: ['metalfleet.components.harvester_mcm.guest_rules:token', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-guest-shop-logins:
  code: ['metalfleet.components.harvester_mcm.guest_identity:kubeconfigs', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-guest-shop-ready:
  code: ['metalfleet.components.harvester_mcm.guest_rules:is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-guest-shop-token:
  code: ['metalfleet.components.harvester_mcm.guest_rules:token', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-identity:
  code: ['metalfleet.components.harvester_mcm.preflight:identity', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-image-default/ubuntu-29e86b65-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-import-agent:
  code: ['metalfleet.components.common.rancher.registration:deregister', 'metalfleet.components.common.rancher.registration:may_register', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-import-connected:
  code: ['metalfleet.components.common.rancher.registration:has_agent', 'metalfleet.components.common.rancher.registration:register', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-networks-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm::harvester-mcm: {}
OcmFleet$Guard::ocm-fleet:
  code: ['metalfleet.components.ocm_fleet.hub_rules:is_the_only_hub', 'metalfleet.kube.guard:GuardProvider']
  frozen: {addonMode: true, controller.namespace: fleetconfig-system, hub.name: hub, hub.namespace: ocm-hub}
OcmFleet$Guard::ocm-fleet-removal:
  code: ['metalfleet.components.ocm_fleet.removal:fleet_removal', 'metalfleet.kube.guard:GuardProvider']
OcmFleet$ObjectSet::ocm-fleet-crds:
  code: ['metalfleet.components.ocm_fleet.controller:ChartCrdRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [CustomResourceDefinition hubs.fleetconfig.open-cluster-management.io, CustomResourceDefinition spokes.fleetconfig.open-cluster-management.io]
OcmFleet$ObjectSet::ocm-fleet-hub:
  code: ['metalfleet.components.ocm_fleet.hub_rules:HubRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Hub ocm-hub/hub, Namespace ocm-hub]
OcmFleet$ObjectSet::ocm-fleet-labels:
  code: ['metalfleet.components.ocm_fleet.placements:LabelRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: ['ManagedCluster [secret]']
OcmFleet$ObjectSet::ocm-fleet-placements:
  code: ['metalfleet.components.ocm_fleet.placements:PlacementRules', 'metalfleet.kube.object_set:ObjectSetProvider']
OcmFleet$ObjectSet::ocm-fleet-spokes:
  code: ['metalfleet.components.ocm_fleet.spoke_rules:SpokeRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace ocm-spoke-batch, Namespace ocm-spoke-shop, Secret ocm-spoke-batch/batch-kubeconfig, Secret ocm-spoke-shop/shop-kubeconfig, Spoke ocm-spoke-batch/batch, Spoke ocm-spoke-shop/shop]
OcmFleet$ReleaseClaim::rancher/fleetconfig-system/fleetconfig-controller:
  code: ['metalfleet.kube.release:ClaimProvider']
OcmFleet$ReleaseReceipt::rancher/fleetconfig-system/fleetconfig-controller:
  code: ['metalfleet.kube.release:ReceiptProvider']
OcmFleet$Wait::ocm-fleet-crds-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
OcmFleet$Wait::ocm-fleet-hub-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
OcmFleet$Wait::ocm-fleet-klusterlets:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
OcmFleet$Wait::ocm-fleet-names:
  code: ['metalfleet.components.ocm_fleet.spoke_rules:managed_clusters', 'metalfleet.kube.wait:WaitProvider']
OcmFleet$Wait::ocm-fleet-spokes-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
OcmFleet$kubernetes:helm.sh/v3:Release::rancher/fleetconfig-system/fleetconfig-controller: {release: fleetconfig-system/fleetconfig-controller}
OcmFleet::ocm-fleet: {}
RancherVcluster$Cluster$Access::lab-rancher:
  code: ['metalfleet.kube.access:AccessProvider']
RancherVcluster$Cluster$Guard::lab-rancher-cert-manager:
  code: ['metalfleet.components.common.cert_manager:is_the_only_one', 'metalfleet.kube.guard:GuardProvider']
RancherVcluster$Cluster$Guard::lab-rancher-host-importable:
  code: ['metalfleet.components.common.rancher.imports:is_importable', 'metalfleet.kube.guard:GuardProvider']
  frozen: {the Rancher id of harvester-lab: c-m-9ece8e7d, whether harvester-lab is a Harvester: true}
RancherVcluster$Cluster$Guard::lab-rancher-rancher-server:
  code: ['metalfleet.components.common.rancher.server_rules:server_changes', 'metalfleet.kube.guard:GuardProvider']
RancherVcluster$Cluster$ObjectSet::lab-rancher-host-cluster:
  code: ['metalfleet.components.common.rancher.imports:ImportRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster fleet-default/harvester-lab]
RancherVcluster$Cluster$ObjectSet::lab-rancher-rancher-secrets:
  code: ['metalfleet.components.common.rancher.server_rules:ServerSecretRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace cattle-system, Secret cattle-system/rancher-environment]
RancherVcluster$Cluster$ReleaseClaim::lab-rancher/cattle-system/rancher:
  code: ['metalfleet.kube.release:ClaimProvider']
RancherVcluster$Cluster$ReleaseClaim::lab-rancher/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ClaimProvider']
RancherVcluster$Cluster$ReleaseReceipt::lab-rancher/cattle-system/rancher:
  code: ['metalfleet.kube.release:ReceiptProvider']
RancherVcluster$Cluster$ReleaseReceipt::lab-rancher/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ReceiptProvider']
RancherVcluster$Cluster$Wait::lab-rancher-host-agent:
  code: ['metalfleet.components.common.rancher.registration:deregister', 'metalfleet.components.common.rancher.registration:may_register', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Cluster$Wait::lab-rancher-host-connected:
  code: ['metalfleet.components.common.rancher.registration:has_agent', 'metalfleet.components.common.rancher.registration:register', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Cluster$Wait::lab-rancher-rancher-identity:
  code: ['metalfleet.components.common.rancher.handle:read_identity', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Cluster$Wait::lab-rancher-rancher-ready:
  code: ['metalfleet.components.common.rancher.handle:is_ready', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Cluster$kubernetes:helm.sh/v3:Release::lab-rancher/cattle-system/rancher: {release: cattle-system/rancher}
RancherVcluster$Cluster$kubernetes:helm.sh/v3:Release::lab-rancher/cert-manager/cert-manager: {release: cert-manager/cert-manager}
RancherVcluster$Cluster$pulumi:providers:kubernetes::lab-rancher: {}
RancherVcluster$Cluster::lab-rancher: {}
RancherVcluster$Guard::lab-rancher:
  code: ['metalfleet.components.rancher_vcluster.changes:changes', 'metalfleet.kube.guard:GuardProvider']
  frozen: {route: chart, vcluster.namespace: rancher-vcluster}
RancherVcluster$Guard::lab-rancher-removal:
  code: ['metalfleet.components.rancher_vcluster.changes:removal', 'metalfleet.kube.guard:GuardProvider']
RancherVcluster$ObjectSet::lab-rancher-volume:
  code: ['metalfleet.components.rancher_vcluster.volume:VolumeRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace rancher-vcluster, PersistentVolumeClaim rancher-vcluster/data-rancher-vcluster-0]
RancherVcluster$ReleaseClaim::harvester-lab/rancher-vcluster/rancher-vcluster:
  code: ['metalfleet.kube.release:ClaimProvider']
RancherVcluster$ReleaseReceipt::harvester-lab/rancher-vcluster/rancher-vcluster:
  code: ['metalfleet.kube.release:ReceiptProvider']
RancherVcluster$Wait::lab-rancher-kubeconfig:
  code: ['metalfleet.components.rancher_vcluster.access:credentials', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Wait::lab-rancher-running:
  code: ['metalfleet.components.rancher_vcluster.access:is_ready', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Wait::lab-rancher-withdrawal:
  code: ['metalfleet.components.common.rancher.registration:remove_agent', 'metalfleet.components.rancher_vcluster.host:nothing', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$kubernetes:helm.sh/v3:Release::harvester-lab/rancher-vcluster/rancher-vcluster: {release: rancher-vcluster/rancher-vcluster}
RancherVcluster::lab-rancher: {}
SelfManagedRancher$Cluster$Access::rancher:
  code: ['metalfleet.kube.access:AccessProvider']
SelfManagedRancher$Cluster$Guard::rancher-cert-manager:
  code: ['metalfleet.components.common.cert_manager:is_the_only_one', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Cluster$Guard::rancher-harvester-ui:
  code: ['metalfleet.components.harvester_mcm.shared:extension_loads', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Cluster$ReleaseClaim::rancher/cattle-ui-plugin-system/harvester:
  code: ['metalfleet.kube.release:ClaimProvider']
SelfManagedRancher$Cluster$ReleaseClaim::rancher/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ClaimProvider']
SelfManagedRancher$Cluster$ReleaseReceipt::rancher/cattle-ui-plugin-system/harvester:
  code: ['metalfleet.kube.release:ReceiptProvider']
SelfManagedRancher$Cluster$ReleaseReceipt::rancher/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ReceiptProvider']
SelfManagedRancher$Cluster$kubernetes:helm.sh/v3:Release::rancher/cattle-ui-plugin-system/harvester: {release: cattle-ui-plugin-system/harvester}
SelfManagedRancher$Cluster$kubernetes:helm.sh/v3:Release::rancher/cert-manager/cert-manager: {release: cert-manager/cert-manager}
SelfManagedRancher$Cluster$pulumi:providers:kubernetes::rancher: {}
SelfManagedRancher$Cluster::rancher: {}
SelfManagedRancher$Guard::self-managed:
  code: ['metalfleet.components.self_managed_rancher.guards:hosts_at_stake', 'metalfleet.kube.guard:GuardProvider']
  frozen: {clusterName: rancher, infrastructure.provider: metal3, namespace: metal3}
SelfManagedRancher$Guard::self-managed-removal:
  code: ['metalfleet.components.self_managed_rancher.guards:removal', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Guard::self-managed-server:
  code: ['metalfleet.components.common.rancher.server_rules:server_changes', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Guard::self-managed-upgrades:
  code: ['metalfleet.components.self_managed_rancher.guards:upgrades', 'metalfleet.kube.guard:GuardProvider']
  frozen: {cni: canal, infrastructure.endpoint.address: 192.0.2.10, podCidr: 10.45.0.0/16, serviceCidr: 10.46.0.0/16}
SelfManagedRancher$ObjectSet::self-managed-bindings:
  code: ['metalfleet.components.common.rancher.access:BindingRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [GlobalRoleBinding metalfleet-013da536840b6281]
SelfManagedRancher$ObjectSet::self-managed-control-plane:
  code: ['metalfleet.components.self_managed_rancher.machines:MachineRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster metal3/rancher, IPPool metal3/rancher-eno1, IPPool metal3/rancher-eno2, Metal3Cluster metal3/rancher, Metal3DataTemplate metal3/rancher-nodes-1184045f, Metal3MachineTemplate metal3/rancher-control-plane-b0d4478b, RKE2ControlPlane metal3/rancher-control-plane]
SelfManagedRancher$ObjectSet::self-managed-core:
  code: ['metalfleet.components.self_managed_rancher.providers:TurtlesRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [CAPIProvider cattle-capi-system/cluster-api]
SelfManagedRancher$ObjectSet::self-managed-protection:
  code: ['metalfleet.kube.object_set:ObjectSetProvider', 'metalfleet.kube.rules:Rules']
  objects: [ValidatingAdmissionPolicy metalfleet-rancher-holders, ValidatingAdmissionPolicy metalfleet-rancher-objects, ValidatingAdmissionPolicyBinding metalfleet-rancher-holders, ValidatingAdmissionPolicyBinding metalfleet-rancher-objects]
SelfManagedRancher$ObjectSet::self-managed-providers:
  code: ['metalfleet.components.self_managed_rancher.providers:TurtlesRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [CAPIProvider capm3-system/metal3, CAPIProvider metal3-ipam-system/metal3, CAPIProvider rke2-bootstrap-system/rke2-bootstrap, CAPIProvider rke2-control-plane-system/rke2-control-plane, Namespace capm3-system, Namespace metal3-ipam-system, Namespace rke2-bootstrap-system, Namespace rke2-control-plane-system, Secret capm3-system/metal3-variables, Secret metal3-ipam-system/metal3-variables, Secret rke2-bootstrap-system/rke2-variables, Secret rke2-control-plane-system/rke2-variables]
SelfManagedRancher$ObjectSet::self-managed-secrets:
  code: ['metalfleet.components.common.rancher.server_rules:ServerSecretRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace cattle-system, Secret cattle-system/rancher-environment]
SelfManagedRancher$ObjectSet::self-managed-users:
  code: ['metalfleet.components.common.rancher.users:UserRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Secret cattle-local-user-passwords/u-06e55b633481, User u-06e55b633481]
SelfManagedRancher$ObjectSet::self-managed-workers:
  code: ['metalfleet.components.self_managed_rancher.machines:MachineRules', 'metalfleet.kube.object_set:ObjectSetProvider']
SelfManagedRancher$ReleaseClaim::rancher/cattle-system/rancher:
  code: ['metalfleet.kube.release:ClaimProvider']
SelfManagedRancher$ReleaseReceipt::rancher/cattle-system/rancher:
  code: ['metalfleet.kube.release:ReceiptProvider']
SelfManagedRancher$Wait::self-managed-bindings-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$Wait::self-managed-control-plane-settled:
  code: ['metalfleet.components.self_managed_rancher.machines:has_settled', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$Wait::self-managed-core-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$Wait::self-managed-identity:
  code: ['metalfleet.components.common.rancher.handle:read_identity', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$Wait::self-managed-protected:
  code: ['metalfleet.components.self_managed_rancher.protection:is_enforced', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$Wait::self-managed-providers-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$Wait::self-managed-ready:
  code: ['metalfleet.components.common.rancher.handle:is_ready', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$Wait::self-managed-turtles:
  code: ['metalfleet.components.self_managed_rancher.providers:turtles_is_running', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$Wait::self-managed-workers-settled:
  code: ['metalfleet.components.self_managed_rancher.machines:has_settled', 'metalfleet.kube.wait:WaitProvider']
SelfManagedRancher$command:local:Command::self-managed-bootstrap:
  code: ['metalfleet.components.bare_metal.host_rules:HostRules', 'metalfleet.components.bare_metal.ironic_rules:IronicRules', 'metalfleet.components.bare_metal.operators:OperatorRules', 'metalfleet.components.self_managed_rancher.pivot.actions:bootstrap', 'metalfleet.kube.rules:Rules', 'metalfleet.kube.step:nothing']
SelfManagedRancher$command:local:Command::self-managed-drop:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:drop', 'metalfleet.kube.step:nothing']
SelfManagedRancher$command:local:Command::self-managed-first-ironic:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:restart_first_ironic', 'metalfleet.components.self_managed_rancher.pivot.actions:stop_first_ironic', 'metalfleet.kube.step:nothing']
SelfManagedRancher$command:local:Command::self-managed-machines:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:delete_machines']
SelfManagedRancher$command:local:Command::self-managed-pivot:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:pivot', 'metalfleet.kube.step:nothing']
SelfManagedRancher$command:local:Command::self-managed-return:
  code: ['metalfleet.components.bare_metal.ironic_rules:IronicRules', 'metalfleet.components.bare_metal.operators:OperatorRules', 'metalfleet.components.self_managed_rancher.pivot.actions:move_back', 'metalfleet.kube.rules:Rules']
SelfManagedRancher$command:local:Command::self-managed-teardown:
  code: ['metalfleet.components.bare_metal.host_rules:HostRules', 'metalfleet.components.self_managed_rancher.pivot.actions:teardown', 'metalfleet.kube.rules:Rules']
SelfManagedRancher$kubernetes:helm.sh/v3:Release::rancher/cattle-system/rancher: {release: cattle-system/rancher}
SelfManagedRancher::self-managed: {}
pulumi:pulumi:Stack::metalfleet-rehearsal: {}
