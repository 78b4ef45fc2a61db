# An OCM hub on plain Kubernetes, in addon mode. Its spokes are the hub itself, a cluster that the stack
# knows, and a folder of kubeconfigs.
config:
  metalfleet:clusters:
    mgmt:
      kubeconfig: mgmt.kubeconfig
    core:
      # pulumi config set --secret --path metalfleet:clusters.core.kubeconfig < core.kubeconfig
      kubeconfig:
        secure: v1:placeholder
  metalfleet:ocmFleet:
    cluster: mgmt
    # To raise it, take governance-policy-framework out of `addOns` for that one `up`: upstream reinstalls it.
    bundleVersion: v1.3.1
    hub:
      apiServer: https://hub.example.com:6443
      featureGates:
        ManifestWorkReplicaSet: true
      hubAddOns:
        - name: governance-policy-framework
      chartAddOns:
        - name: cluster-proxy
          version: 0.11.0
      addOnConfigs:
        - name: node-report
          version: v1.0.0
          manifestsURL: https://addons.example.com/node-report/v1.0.0.yaml
    hubAsSpoke: true
    spokesFrom: ocm/spokes
    spokeDefaults:
      addOns: [governance-policy-framework, config-policy-controller]
    spokes:
      - name: core
        cluster: core
        labels: {tier: core}
      - name: edge-1 # Adds to ocm/spokes/edge-1.kubeconfig.
        clusterSet: edge
        labels: {region: north}
        addOns: [node-report]
      - name: edge-2
        clusterSet: edge
        labels: {region: south}
    clusterSets:
      - name: edge
    placements:
      - name: north
        namespace: apps
        clusterSets: [edge]
        matchLabels: {region: north}
    workloads:
      - name: banner
        placement: north
        namespace: shop
        manifest: # Or the path of a YAML file.
          - {apiVersion: v1, kind: ConfigMap, metadata: {name: banner}, data: {text: Open}}
        rollout: {maxUnavailable: 2, minSuccessSeconds: 60}
