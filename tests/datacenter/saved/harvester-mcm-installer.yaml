Cluster$Access::rancher:
  code: ['metalfleet.kube.access:AccessProvider']
Cluster::rancher: {}
HarvesterMcm$Guard::harvester-mcm:
  code: ['metalfleet.components.harvester_mcm.preflight:may_change', 'metalfleet.kube.guard:GuardProvider']
HarvesterMcm$ObjectSet::harvester-mcm-import-cluster:
  code: ['metalfleet.components.common.rancher.imports:ImportRules', 'metalfleet.kube.object_set:ObjectSetProvider']
  objects: [Cluster fleet-default/harvester]
HarvesterMcm$Wait::harvester-mcm-import-url:
  code: ['metalfleet.components.harvester_mcm.before_installation:registration_url', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-rancher-identity:
  code: ['metalfleet.components.common.rancher.handle:read_identity', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm$Wait::harvester-mcm-rancher-ready:
  code: ['metalfleet.components.common.rancher.handle:is_ready', 'metalfleet.kube.wait:WaitProvider']
HarvesterMcm::harvester-mcm: {}
pulumi:pulumi:Stack::metalfleet-rehearsal: {}
