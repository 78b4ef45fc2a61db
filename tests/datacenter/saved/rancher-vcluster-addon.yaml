Cluster$Access::harvester:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster::harvester: {}
RancherVcluster$Cluster$Access::rancher-vcluster:
  code: ['metalfleet.kube.access:AccessProvider']
RancherVcluster$Cluster$Guard::rancher-vcluster-cert-manager:
  code: ['metalfleet.components.common.cert_manager:is_the_only_one', 'metalfleet.kube.guard:GuardProvider']
RancherVcluster$Cluster$Guard::rancher-vcluster-host-importable:
  code: ['metalfleet.components.common.rancher.imports:is_importable', 'metalfleet.kube.guard:GuardProvider']
  frozen: {the Rancher id of harvester: c-m-154f6f7f, whether harvester is a Harvester: true}
RancherVcluster$Cluster$Guard::rancher-vcluster-rancher-server:
  code: ['metalfleet.components.common.rancher.server_rules:server_changes', 'metalfleet.kube.guard:GuardProvider']
RancherVcluster$Cluster$ObjectSet::rancher-vcluster-host-cluster:
  code: ['metalfleet.components.common.rancher.imports:ImportRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster fleet-default/harvester]
RancherVcluster$Cluster$ObjectSet::rancher-vcluster-rancher-secrets:
  code: ['metalfleet.components.common.rancher.server_rules:ServerSecretRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace cattle-system, Secret cattle-system/rancher-environment]
RancherVcluster$Cluster$ReleaseClaim::rancher-vcluster/cattle-system/rancher:
  code: ['metalfleet.kube.release:ClaimProvider']
RancherVcluster$Cluster$ReleaseClaim::rancher-vcluster/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ClaimProvider']
RancherVcluster$Cluster$ReleaseReceipt::rancher-vcluster/cattle-system/rancher:
  code: ['metalfleet.kube.release:ReceiptProvider']
RancherVcluster$Cluster$ReleaseReceipt::rancher-vcluster/cert-manager/cert-manager:
  code: ['metalfleet.kube.release:ReceiptProvider']
RancherVcluster$Cluster$Wait::rancher-vcluster-host-agent:
  code: ['metalfleet.components.common.rancher.registration:deregister', 'metalfleet.components.common.rancher.registration:may_register', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Cluster$Wait::rancher-vcluster-host-connected:
  code: ['metalfleet.components.common.rancher.registration:has_agent', 'metalfleet.components.common.rancher.registration:register', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Cluster$Wait::rancher-vcluster-rancher-identity:
  code: ['metalfleet.components.common.rancher.handle:read_identity', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Cluster$Wait::rancher-vcluster-rancher-ready:
  code: ['metalfleet.components.common.rancher.handle:is_ready', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Cluster$kubernetes:helm.sh/v3:Release::rancher-vcluster/cattle-system/rancher: {release: cattle-system/rancher}
RancherVcluster$Cluster$kubernetes:helm.sh/v3:Release::rancher-vcluster/cert-manager/cert-manager: {release: cert-manager/cert-manager}
RancherVcluster$Cluster$pulumi:providers:kubernetes::rancher-vcluster: {}
RancherVcluster$Cluster::rancher-vcluster: {}
RancherVcluster$Guard::rancher-vcluster:
  code: ['metalfleet.components.rancher_vcluster.changes:changes', 'metalfleet.kube.guard:GuardProvider']
  frozen: {route: addon, vcluster.namespace: rancher-vcluster}
RancherVcluster$Guard::rancher-vcluster-removal:
  code: ['metalfleet.components.rancher_vcluster.changes:removal', 'metalfleet.kube.guard:GuardProvider']
RancherVcluster$ObjectSet::rancher-vcluster-addon:
  code: ['metalfleet.components.rancher_vcluster.addon:AddonRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Addon rancher-vcluster/rancher-vcluster]
RancherVcluster$ObjectSet::rancher-vcluster-volume:
  code: ['metalfleet.components.rancher_vcluster.volume:VolumeRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Namespace rancher-vcluster, PersistentVolumeClaim rancher-vcluster/data-rancher-vcluster-0]
RancherVcluster$Wait::rancher-vcluster-addon-deployed:
  code: ['metalfleet.components.rancher_vcluster.addon:converge', 'metalfleet.components.rancher_vcluster.addon:is_as_declared', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Wait::rancher-vcluster-kubeconfig:
  code: ['metalfleet.components.rancher_vcluster.access:credentials', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Wait::rancher-vcluster-running:
  code: ['metalfleet.components.rancher_vcluster.access:is_ready', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster$Wait::rancher-vcluster-withdrawal:
  code: ['metalfleet.components.common.rancher.registration:remove_agent', 'metalfleet.components.rancher_vcluster.host:nothing', 'metalfleet.kube.wait:WaitProvider']
RancherVcluster::rancher-vcluster: {}
pulumi:pulumi:Stack::metalfleet-rehearsal: {}
