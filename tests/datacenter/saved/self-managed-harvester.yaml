SelfManagedRancher$Cluster$Access::rancher:
  code: ['metalfleet.kube.access:AccessProvider']
SelfManagedRancher$Cluster$Guard::rancher-cert-manager:
  code: ['metalfleet.components.common.cert_manager:is_the_only_one', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Cluster$ReleaseClaim::rancher/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ClaimProvider']
SelfManagedRancher$Cluster$ReleaseReceipt::rancher/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ReceiptProvider']
SelfManagedRancher$Cluster$kubernetes:helm.sh/v3:Release::rancher/cert-manager/cert-manager: {release: cert-manager/cert-manager}
SelfManagedRancher$Cluster$pulumi:providers:kubernetes::rancher: {}
SelfManagedRancher$Cluster::rancher: {}
SelfManagedRancher$Guard::self-managed:
  code: ['metalfleet.components.self_managed_rancher.guards:hosts_at_stake', 'metalfleet.kube.guard:GuardProvider']
  frozen: {clusterName: rancher, infrastructure.provider: harvester, namespace: self-managed}
SelfManagedRancher$Guard::self-managed-removal:
  code: ['metalfleet.components.self_managed_rancher.guards:removal', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Guard::self-managed-server:
  code: ['metalfleet.components.common.rancher.server_rules:server_changes', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Guard::self-managed-upgrades:
  code: ['metalfleet.components.self_managed_rancher.guards:upgrades', 'metalfleet.kube.guard:GuardProvider']
  frozen: {cni: canal, infrastructure.ipPool: management, infrastructure.server: 'https://harvester.example.com:6443', infrastructure.targetNamespace: rancher, podCidr: 10.45.0.0/16, serviceCidr: 10.46.0.0/16}
SelfManagedRancher$ObjectSet::self-managed-control-plane:
  code: ['metalfleet.components.self_managed_rancher.machines:MachineRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster self-managed/rancher, HarvesterCluster self-managed/rancher, HarvesterMachineTemplate self-managed/rancher-control-plane-e4aba758, RKE2ControlPlane self-managed/rancher-control-plane, Secret self-managed/rancher-files, Secret self-managed/rancher-harvester]
SelfManagedRancher$ObjectSet::self-managed-core:
  code: ['metalfleet.components.self_managed_rancher.providers:TurtlesRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [CAPIProvider cattle-capi-system/cluster-api]
SelfManagedRancher$ObjectSet::self-managed-protection:
  code: ['metalfleet.kube.object_set:ObjectSetProvider', 'metalfleet.kube.rules:Rules']
  objects: [ValidatingAdmissionPolicy metalfleet-rancher-holders, ValidatingAdmissionPolicy metalfleet-rancher-objects, ValidatingAdmissionPolicyBinding metalfleet-rancher-holders, ValidatingAdmissionPolicyBinding metalfleet-rancher-objects]
SelfManagedRancher$ObjectSet::self-managed-providers:
  code: ['metalfleet.components.self_managed_rancher.providers:TurtlesRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [CAPIProvider caphv-system/harvester-harvester, CAPIProvider rke2-bootstrap-system/rke2-bootstrap, CAPIProvider rke2-control-plane-system/rke2-control-plane, Namespace caphv-system, Namespace rke2-bootstrap-system, Namespace rke2-control-plane-system, Secret caphv-system/harvester-harvester-variables, Secret rke2-bootstrap-system/rke2-variables, Secret rke2-control-plane-system/rke2-variables]
SelfManagedRancher$ObjectSet::self-managed-secrets:
  code: ['metalfleet.components.common.rancher.server_rules:ServerSecretRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace cattle-system, Secret cattle-system/rancher-environment]
SelfManagedRancher$ObjectSet::self-managed-workers:
  code: ['metalfleet.components.self_managed_rancher.machines:MachineRules', 'metalfleet.kube.object_set:ObjectSetProvider']
SelfManagedRancher$ReleaseClaim::rancher/cattle-system/rancher:
  code: ['metalfleet.kube.release:ClaimProvider']
SelfManagedRancher$ReleaseReceipt::rancher/cattle-system/rancher:
  code: ['metalfleet.kube.release:ReceiptProvider']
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
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:bootstrap', 'metalfleet.kube.rules:Rules', 'metalfleet.kube.step:nothing']
SelfManagedRancher$command:local:Command::self-managed-drop:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:drop', 'metalfleet.kube.step:nothing']
SelfManagedRancher$command:local:Command::self-managed-machines:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:delete_machines']
SelfManagedRancher$command:local:Command::self-managed-pivot:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:pivot', 'metalfleet.kube.step:nothing']
SelfManagedRancher$command:local:Command::self-managed-return:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:move_back', 'metalfleet.kube.rules:Rules']
SelfManagedRancher$command:local:Command::self-managed-teardown:
  code: ['metalfleet.components.self_managed_rancher.pivot.actions:teardown', 'metalfleet.kube.rules:Rules']
SelfManagedRancher$kubernetes:helm.sh/v3:Release::rancher/cattle-system/rancher: {release: cattle-system/rancher}
SelfManagedRancher::self-managed: {}
pulumi:pulumi:Stack::metalfleet-rehearsal: {}
