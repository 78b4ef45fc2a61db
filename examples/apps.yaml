# A CSI driver with its storage class on every edge cluster, one region at a time, and a running Harvester's backup target.
config:
  metalfleet:clusters:
    harvester:
      kubeconfig: harvester.kubeconfig
    edge-1:
      kubeconfig: edge-1.kubeconfig
      labels: {tier: edge, region: north}
    edge-2:
      kubeconfig: edge-2.kubeconfig
      labels: {tier: edge, region: south}
  metalfleet:apps:
    - name: storage
      selector: {tier: edge}
      rollout:
        by: region
      workloads:
        - name: csi-driver-nfs
          namespace: kube-system
          chart:
            name: csi-driver-nfs
            repository: https://kubernetes-csi.github.io/csi-driver-nfs
            version: 4.11.0
          values:
            controller: {replicas: 2}
          clusterValues:
            edge-2:
              controller: {replicas: 1}
        - name: storage-class # Applied once the driver runs.
          manifest: apps/storage-class.yaml
    - name: harvester-settings
      clusters: [harvester]
      workloads:
        - name: backup-target
          patch:
            - apiVersion: harvesterhci.io/v1beta1
              kind: Setting
              metadata: {name: backup-target}
              value: '{"type": "nfs", "endpoint": "nfs://nfs.example.com:/exports/harvester"}'
