Cluster$Access::mgmt:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster$Guard::mgmt-cert-manager:
  code: ['metalfleet.components.common.cert_manager:is_the_only_one', 'metalfleet.kube.guard:GuardProvider']
Cluster$ReleaseClaim::mgmt/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ClaimProvider']
Cluster$ReleaseReceipt::mgmt/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ReceiptProvider']
Cluster$kubernetes:helm.sh/v3:Release::mgmt/cert-manager/cert-manager: {release: cert-manager/cert-manager}
Cluster$pulumi:providers:kubernetes::mgmt: {}
Cluster::mgmt: {}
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
  objects: [ConfigMap ocm-hub/fleet-addon-node-report-v1.0.0, Hub ocm-hub/hub, Namespace ocm-hub]
OcmFleet$ObjectSet::ocm-fleet-labels:
  code: ['metalfleet.components.ocm_fleet.placements:LabelRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: ['ManagedCluster [secret]']
OcmFleet$ObjectSet::ocm-fleet-placements:
  code: ['metalfleet.components.ocm_fleet.placements:PlacementRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [ManagedClusterSet edge, ManagedClusterSetBinding apps/edge, Namespace apps, Placement apps/north]
OcmFleet$ObjectSet::ocm-fleet-spokes:
  code: ['metalfleet.components.ocm_fleet.spoke_rules:SpokeRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace ocm-spoke-core, Namespace ocm-spoke-edge-1, Namespace ocm-spoke-edge-2, Namespace ocm-spoke-hub-as-spoke, Secret ocm-spoke-core/core-kubeconfig, Secret ocm-spoke-edge-1/edge-1-kubeconfig, Secret ocm-spoke-edge-2/edge-2-kubeconfig, Spoke ocm-spoke-core/core, Spoke ocm-spoke-edge-1/edge-1, Spoke ocm-spoke-edge-2/edge-2, Spoke ocm-spoke-hub-as-spoke/hub-as-spoke]
OcmFleet$ReleaseClaim::mgmt/fleetconfig-system/fleetconfig-controller:
  code: ['metalfleet.kube.release:ClaimProvider']
OcmFleet$ReleaseReceipt::mgmt/fleetconfig-system/fleetconfig-controller:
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
OcmFleet$kubernetes:helm.sh/v3:Release::mgmt/fleetconfig-system/fleetconfig-controller: {release: fleetconfig-system/fleetconfig-controller}
OcmFleet::ocm-fleet: {}
pulumi:pulumi:Stack::metalfleet-rehearsal: {}
