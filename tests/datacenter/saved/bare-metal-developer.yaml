BareMetalOperator$Guard::bare-metal:
  code: ['metalfleet.components.bare_metal.modes:mode_change', 'metalfleet.kube.guard:GuardProvider']
  frozen: {namespace: metal3}
BareMetalOperator$ObjectSet::bare-metal-hosts:
  code: ['metalfleet.components.bare_metal.host_rules:HostRules', 'metalfleet.kube.object_set:ObjectSetProvider']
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
BareMetalOperator$Wait::bare-metal-ironic-login:
  code: ['metalfleet.components.bare_metal.ironic_rules:ironic_login', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator$Wait::bare-metal-ironic-operator-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator$Wait::bare-metal-ironic-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator$Wait::bare-metal-ironic-secrets-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator::bare-metal: {}
Cluster$Access::kind:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$Guard::kind-cert-manager:
  code: ['metalfleet.components.common.cert_manager:is_the_only_one', 'metalfleet.kube.guard:GuardProvider']
Cluster$ReleaseClaim::kind/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ClaimProvider']
Cluster$ReleaseReceipt::kind/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ReceiptProvider']
Cluster$kubernetes:helm.sh/v3:Release::kind/cert-manager/cert-manager: {release: cert-manager/cert-manager}
Cluster$pulumi:providers:kubernetes::kind: {}
Cluster::kind: {}
pulumi:pulumi:Stack::metalfleet-rehearsal: {}
