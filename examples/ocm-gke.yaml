# An OCM hub on GKE, in addon mode. The controller logs in to spokes with its workload identity.
config:
  metalfleet:clusters:
    hub:
      kubeconfig: hub.kubeconfig
  metalfleet:ocmFleet:
    kubernetesProvider: GKE
    controller:
      values:
        serviceAccount:
          annotations:
            iam.gke.io/gcp-service-account: fleetconfig@example.iam.gserviceaccount.com
    hub:
      apiServer: https://203.0.113.10 # A DNS endpoint has a public certificate, and so needs `ca` too.
    spokes:
      - name: search
        kubeconfig: ocm/gke.kubeconfig
