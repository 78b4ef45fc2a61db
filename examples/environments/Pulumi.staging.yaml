config:
  metalfleet:include: [shared/base.yaml]
  metalfleet:clusters:
    mgmt: {kubeconfig: staging-mgmt.kubeconfig}
    harvester: {kubeconfig: staging-harvester.kubeconfig}
  metalfleet:bareMetal:
    hosts: staging.csv
    hostDefaults:
      bmc:
        password:
          secure: v1:placeholder
  metalfleet:rancherVcluster:
    hostname: rancher.staging.example.com
    bootstrapPassword:
      secure: v1:placeholder
