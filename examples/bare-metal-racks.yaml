# Racks of bonded hosts. The network is described once, each row has its own addresses, and each rack its gateway.
config:
  metalfleet:clusters:
    mgmt:
      kubeconfig: ~/.kube/config
      context: mgmt
  metalfleet:bareMetal:
    mode: existing
    hosts: inventories/bonded.csv
    hostDefaults:
      state: new
      bmc:
        username: metal
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.hostDefaults.bmc.password
          secure: v1:placeholder
      networkData:
        bootInterface: eno1
        nameservers: [192.0.2.53]
        interfaces:
          - interface: bond0
            bond: {interfaces: [eno1, eno2], mode: 802.3ad, hashPolicy: layer3+4}
            mtu: 9000
          - interface: bond0.100
            vlan: {id: 100, link: bond0}
            mtu: 1500
            prefix: 25
          - interface: bond0.200
            vlan: {id: 200, link: bond0}
            mtu: 9000
            prefix: 24
            routes:
              - {to: 10.20.0.0/16, via: 203.0.113.1}
    hostGroups:
      - match: {labels: {rack: r1}}
        settings:
          networkData: {gateway: 198.51.100.1}
      - match: {labels: {rack: r2}}
        settings:
          networkData: {gateway: 198.51.100.129}
      - match: {names: ["*-db"]}
        settings:
          bootMode: UEFISecureBoot
          labels: {role: database}
