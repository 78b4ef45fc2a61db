# Ironic and the operator in the cluster, with TLS and a login. Hosts boot from the network, with Ironic's DHCP.
config:
  metalfleet:clusters:
    mgmt:
      kubeconfig: ~/.kube/config
      context: mgmt
  metalfleet:bareMetal:
    cluster: mgmt
    hosts: inventories/rack1.csv
    hostDefaults:
      bmc:
        username: metal
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.hostDefaults.bmc.password
          secure: v1:placeholder
    hostOverrides:
      rack1-n05:
        rootDeviceHints:
          wwn: "0x5000c500a1b2c3d4"
        image:
          url: https://images.example.com/leap-15.6.qcow2
          checksum: https://images.example.com/leap-15.6.qcow2.sha256
    ironic:
      nodeSelector:
        kubernetes.io/hostname: mgmt-1
      networking:
        interface: eno2
        ipAddress: 172.22.0.2
        dhcp:
          networkCIDR: 172.22.0.0/24
          rangeBegin: 172.22.0.100
          rangeEnd: 172.22.0.200
