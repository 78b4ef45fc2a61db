BareMetalOperator$Guard::bare-metal:
  code: ['metalfleet.components.bare_metal.modes:mode_change', 'metalfleet.kube.guard:GuardProvider']
  frozen: {namespace: metal3}
BareMetalOperator$ObjectSet::bare-metal-hosts:
  code: ['metalfleet.components.bare_metal.host_rules:HostRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [BareMetalHost metal3/rack1-n01, BareMetalHost metal3/rack1-n02, BareMetalHost metal3/rack1-n03, BareMetalHost metal3/rack1-n04, BareMetalHost metal3/rack1-n05, BareMetalHost metal3/rack1-n06, BareMetalHost metal3/rack1-n07, BareMetalHost metal3/rack1-n08, BareMetalHost metal3/rack1-n09, BareMetalHost metal3/rack1-n10, BareMetalHost metal3/rack1-n11, BareMetalHost metal3/rack1-n12, Secret metal3/rack1-n01-bmc, Secret metal3/rack1-n02-bmc, Secret metal3/rack1-n03-bmc, Secret metal3/rack1-n04-bmc, Secret metal3/rack1-n05-bmc, Secret metal3/rack1-n06-bmc, Secret metal3/rack1-n07-bmc, Secret metal3/rack1-n08-bmc, Secret metal3/rack1-n09-bmc, Secret metal3/rack1-n10-bmc, Secret metal3/rack1-n11-bmc, Secret metal3/rack1-n12-bmc]
BareMetalOperator$ObjectSet::bare-metal-namespace:
  code: ['metalfleet.kube.object_set:ObjectSetProvider', 'metalfleet.kube.rules:Rules']
  objects: [Namespace metal3]
BareMetalOperator$ObjectSet::bare-metal-operator:
  code: ['metalfleet.components.bare_metal.operators:OperatorRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [ConfigMap baremetal-operator-system/ironic, Deployment baremetal-operator-system/baremetal-operator-controller-manager, Namespace baremetal-operator-system, Secret baremetal-operator-system/ironic-credentials]
BareMetalOperator$Wait::bare-metal-hosts-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator$Wait::bare-metal-operator-ready:
  code: ['metalfleet.kube.object_set:set_is_ready', 'metalfleet.kube.wait:WaitProvider']
BareMetalOperator::bare-metal: {}
Cluster$Access::mgmt:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$Wait::mgmt-cert-manager:
  code: ['metalfleet.components.common.cert_manager:is_installed', 'metalfleet.kube.wait:WaitProvider']
Cluster::mgmt: {}
pulumi:pulumi:Stack::metalfleet-rehearsal: {}
