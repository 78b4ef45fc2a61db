# Rancher from Harvester's `rancher-vcluster` Addon, managing that same Harvester.
# The versions of vcluster, Kubernetes and Rancher follow the version of Harvester.
config:
  metalfleet:clusters:
    harvester:
      kubeconfig: ~/.kube/harvester.yaml # By its VIP, never through a Rancher.
  metalfleet:rancherVcluster:
    route: addon
    hostname: rancher.example.com # Must resolve to Harvester's VIP.
    # pulumi config set --secret --path metalfleet:rancherVcluster.bootstrapPassword
    bootstrapPassword:
      secure: v1:placeholder:placeholder
    importHarvester: true
