Cluster$Access::branch:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$Access::harvester:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$Access::legacy:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$Access::rancher:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$Guard::rancher-harvester-ui:
  code: ['metalfleet.components.harvester_mcm.shared:extension_loads', 'metalfleet.kube.guard:GuardProvider']
Cluster$ObjectSet::rancher-container-workloads:
  code: ['metalfleet.components.harvester_mcm.shared:WorkloadFlagRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Feature harvester-baremetal-container-workload]
Cluster$ReleaseClaim::rancher/cattle-ui-plugin-system/harvester:
  code: ['metalfleet.kube.release:ClaimProvider']
Cluster$ReleaseReceipt::rancher/cattle-ui-plugin-system/harvester:
  code: ['metalfleet.kube.release:ReceiptProvider']
Cluster$kubernetes:helm.sh/v3:Release::rancher/cattle-ui-plugin-system/harvester: {release: cattle-ui-plugin-system/harvester}
Cluster$pulumi:providers:kubernetes::harvester: {}
Cluster$pulumi:providers:kubernetes::rancher: {}
Cluster::branch: {}
Cluster::harvester: {}
Cluster::legacy: {}
Cluster::rancher: {}
HarvesterMcm$Guard::harvester-mcm:
  code: ['metalfleet.components.harvester_mcm.preflight:may_change', 'metalfleet.kube.guard:GuardProvider']
  frozen: {cluster: harvester, 'guest shop: cni': calico, 'guest shop: its list': guests, 'guest shop: namespace': shop, manager: rancher}
HarvesterMcm$Guard::harvester-mcm-content-import-branch-importable:
  code: ['metalfleet.components.common.rancher.imports:is_importable', 'metalfleet.kube.guard:GuardProvider']
  frozen: {the Rancher id of branch: c-m-f38c764c, whether branch is a Harvester: true}
HarvesterMcm$Guard::harvester-mcm-content-import-legacy-importable:
  code: ['metalfleet.components.common.rancher.imports:is_importable', 'metalfleet.kube.guard:GuardProvider']
  frozen: {the Rancher id of legacy: c-m-c49fea74, whether legacy is a Harvester: false}
HarvesterMcm$Guard::harvester-mcm-content-project-edits-harvester:
  code: ['metalfleet.components.common.rancher.projects:spares_namespaces', 'metalfleet.kube.guard:GuardProvider']
HarvesterMcm$Guard::harvester-mcm-content-project-removal-harvester:
  code: ['metalfleet.components.common.rancher.projects:spares_namespaces', 'metalfleet.kube.guard:GuardProvider']
HarvesterMcm$Guard::harvester-mcm-import-importable:
  code: ['metalfleet.components.common.rancher.imports:is_importable', 'metalfleet.kube.guard:GuardProvider']
  frozen: {the Rancher id of harvester: c-m-154f6f7f, whether harvester is a Harvester: true}
HarvesterMcm$Guard::harvester-mcm-protection:
  code: ['metalfleet.components.harvester_mcm.guest_rules:stays_while_protected', 'metalfleet.kube.guard:GuardProvider']
HarvesterMcm$Guard::harvester-mcm-removal:
  code: ['metalfleet.components.harvester_mcm.preflight:may_remove', 'metalfleet.kube.guard:GuardProvider']
HarvesterMcm$Guard::harvester-mcm-workload-podinfo:
  code: ['metalfleet.components.harvester_mcm.workloads:inspect_chart', 'metalfleet.kube.guard:GuardProvider']
HarvesterMcm$ObjectSet::harvester-mcm-content-bindings:
  code: ['metalfleet.components.common.rancher.access:BindingRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [ProjectRoleTemplateBinding c-m-154f6f7f-p-8d9001d3/metalfleet-48bd6d78b08976c1]
HarvesterMcm$ObjectSet::harvester-mcm-content-import-branch-cluster:
  code: ['metalfleet.components.common.rancher.imports:ImportRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster fleet-default/branch]
HarvesterMcm$ObjectSet::harvester-mcm-content-import-legacy-cluster:
  code: ['metalfleet.components.common.rancher.imports:ImportRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster fleet-default/legacy]
HarvesterMcm$ObjectSet::harvester-mcm-content-login:
  code: ['metalfleet.components.common.rancher.login:LoginRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [AuthConfig genericoidc]
HarvesterMcm$ObjectSet::harvester-mcm-content-login-secret:
  code: ['metalfleet.components.common.rancher.login:LoginSecretRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Secret cattle-global-data/metalfleet-genericoidc]
HarvesterMcm$ObjectSet::harvester-mcm-content-memberships-harvester:
  code: ['metalfleet.components.common.rancher.projects:MembershipRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace shop]
HarvesterMcm$ObjectSet::harvester-mcm-content-namespaces-harvester:
  code: ['metalfleet.components.common.rancher.projects:NamespaceRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace shop]
HarvesterMcm$ObjectSet::harvester-mcm-content-projects-harvester:
  code: ['metalfleet.components.common.rancher.projects:ProjectRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Project c-m-154f6f7f/p-8d9001d3]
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
  objects: [Cluster fleet-default/harvester]
HarvesterMcm$ObjectSet::harvester-mcm-ip-pools:
  code: ['metalfleet.components.harvester_mcm.ip_pools:IpPoolRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [IPPool shop]
HarvesterMcm$ObjectSet::harvester-mcm-namespace-shop:
  code: ['metalfleet.components.harvester_mcm.rules:NamespaceRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace shop]
HarvesterMcm$ObjectSet::harvester-mcm-networks:
  code: ['metalfleet.components.harvester_mcm.networks:NetworkRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [NetworkAttachmentDefinition default/vlan100]
HarvesterMcm$ObjectSet::harvester-mcm-uplinks:
  code: ['metalfleet.components.harvester_mcm.networks:UplinkRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [ClusterNetwork data, VlanConfig data-all]
HarvesterMcm$ObjectSet::harvester-mcm-workload-status-page:
  code: ['metalfleet.components.harvester_mcm.workloads:WorkloadRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Deployment status/status-page, Namespace status, PodDisruptionBudget status/status-page]
HarvesterMcm$ReleaseClaim::harvester/podinfo/podinfo:
  code: ['metalfleet.kube.release:ClaimProvider']
HarvesterMcm$ReleaseReceipt::harvester/podinfo/podinfo:
  code: ['metalfleet.kube.release:ReceiptProvider']
HarvesterMcm$Wait::harvester-mcm-content-import-branch-agent:
  code: ['metalfleet.components.common.rancher.registration:deregister', 'metalfleet.components.common.rancher.registration:may_register', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-content-import-branch-connected:
  code: ['metalfleet.components.common.rancher.registration:has_agent', 'metalfleet.components.common.rancher.registration:register', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-content-import-legacy-agent:
  code: ['metalfleet.components.common.rancher.registration:deregister', 'metalfleet.components.common.rancher.registration:may_register', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-content-import-legacy-connected:
  code: ['metalfleet.components.common.rancher.registration:has_agent', 'metalfleet.components.common.rancher.registration:register', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-content-projects-harvester-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-fit:
  code: ['metalfleet.components.harvester_mcm.shared:can_manage', 'metalfleet.kube.wait:WaitProvider']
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
HarvesterMcm$Wait::harvester-mcm-ip-pools-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-networks-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-rancher-identity:
  code: ['metalfleet.components.common.rancher.handle:read_identity', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-rancher-ready:
  code: ['metalfleet.components.common.rancher.handle:is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-uplinks-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-workload-podinfo-volumes:
  code: ['metalfleet.components.harvester_mcm.workloads:mark_volumes', 'metalfleet.components.harvester_mcm.workloads:spare_volumes', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-workload-status-page-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$kubernetes:helm.sh/v3:Release::harvester/podinfo/podinfo: {release: podinfo/podinfo}
HarvesterMcm::harvester-mcm: {}
pulumi:pulumi:Stack::metalfleet-rehearsal: {}
