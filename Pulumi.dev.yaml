# The stack that `make up` brings up on the sandbox. Its passphrase, `sandbox`, is public: keep real secrets out.
config:
  metalfleet:bundle: .sandbox/bundle
  metalfleet:clusters:
    mgmt:
      kubeconfig: .sandbox/mgmt.kubeconfig
  metalfleet:bareMetal:
    cluster: mgmt
    hosts: examples/inventories/rack1.csv
    hostDefaults:
      bmc:
        username: metal
        password: x
    ironic:
      nodeSelector:
        node-role.kubernetes.io/control-plane: "true"
      networking:
        interface: eno2
        ipAddress: 172.22.0.2
        dhcp:
          networkCIDR: 172.22.0.0/24
          rangeBegin: 172.22.0.100
          rangeEnd: 172.22.0.200
