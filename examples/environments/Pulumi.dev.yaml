config:
  metalfleet:include: [shared/base.yaml]
  metalfleet:clusters:
    mgmt: {kubeconfig: dev-mgmt.kubeconfig}
    harvester: {kubeconfig: dev-harvester.kubeconfig}
  metalfleet:bareMetal:
    hosts: dev.csv
    hostDefaults:
      bmc:
        password:
          secure: v1:placeholder
  metalfleet:rancherVcluster:
    hostname: rancher.dev.example.com
    bootstrapPassword:
      secure: v1:placeholder
  metalfleet:harvesterMcm:
    guests:
      reports: null
      shop:
        pools:
          - {name: all, quantity: 1}
