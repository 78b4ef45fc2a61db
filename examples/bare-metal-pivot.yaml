# Ironic behind keepalived, with the CRDs, hosts and Secrets labelled so that `clusterctl move` takes them.
config:
  metalfleet:clusters:
    bootstrap:
      kubeconfig: ~/.kube/config
      context: bootstrap
  metalfleet:bareMetal:
    mode: pivot
    hosts: inventories/rack1.csv
    hostDefaults:
      bmc:
        username: metal
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.hostDefaults.bmc.password
          secure: v1:placeholder
    ironic:
      nodeSelector:
        kubernetes.io/hostname: bootstrap-1
      networking:
        interface: eno2
        ipAddress: 172.22.0.2
        dhcp:
          networkCIDR: 172.22.0.0/24
          rangeBegin: 172.22.0.100
          rangeEnd: 172.22.0.200
