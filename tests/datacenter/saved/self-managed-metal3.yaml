BareMetalOperator$Guard::bare-metal:
  code: ['metalfleet.components.bare_metal.modes:mode_change', 'metalfleet.kube.guard:GuardProvider']
  frozen: {namespace: metal3}
BareMetalOperator$ObjectSet::bare-metal-hosts:
  code: ['metalfleet.components.bare_metal.host_rules:HostRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [BareMetalHost metal3/rack1-n1, BareMetalHost metal3/rack1-n2, BareMetalHost metal3/rack1-n3, BareMetalHost metal3/rack1-n4, Secret metal3/rack1-n1-bmc, Secret metal3/rack1-n2-bmc, Secret metal3/rack1-n3-bmc, Secret metal3/rack1-n4-bmc]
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
  frozen: {clusterName: rancher, infrastructure.provider: metal3, namespace: metal3}
SelfManagedRancher$Guard::self-managed-removal:
  code: ['metalfleet.components.self_managed_rancher.guards:removal', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Guard::self-managed-server:
  code: ['metalfleet.components.common.rancher.server_rules:server_changes', 'metalfleet.kube.guard:GuardProvider']
SelfManagedRancher$Guard::self-managed-upgrades:
  code: ['metalfleet.components.self_managed_rancher.guards:upgrades', 'metalfleet.kube.guard:GuardProvider']
  frozen: {cni: canal, infrastructure.endpoint.address: 192.0.2.10, podCidr: 10.45.0.0/16, serviceCidr: 10.46.0.0/16}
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
