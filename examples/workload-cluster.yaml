# Two clusters on servers, managed from a cluster that runs Rancher and Metal3 already.
config:
  metalfleet:clusters:
    mgmt:
      kubeconfig: ~/.kube/mgmt.yaml

  metalfleet:bareMetal:
    mode: existing
    hostDefaults:
      state: new
      rootDeviceHints: {model: BOSS} # The disk that is overwritten.
      bmc:
        username: metal
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.hostDefaults.bmc.password
          secure: v1:placeholder
    hosts:
      - {name: r1-n1, labels: {rack: r1, pool: shop-servers}, bootMACAddress: "52:54:00:aa:10:01", bmc: {address: "redfish://198.51.100.11/redfish/v1/Systems/1"}}
      - {name: r2-n1, labels: {rack: r2, pool: shop-servers}, bootMACAddress: "52:54:00:aa:20:01", bmc: {address: "redfish://198.51.100.21/redfish/v1/Systems/1"}}
      - {name: r3-n1, labels: {rack: r3, pool: shop-servers}, bootMACAddress: "52:54:00:aa:30:01", bmc: {address: "redfish://198.51.100.31/redfish/v1/Systems/1"}}
      - {name: r1-n2, labels: {rack: r1, pool: shop-apps}, bootMACAddress: "52:54:00:aa:10:02", bmc: {address: "redfish://198.51.100.12/redfish/v1/Systems/1"}}
      - {name: r2-n2, labels: {rack: r2, pool: shop-apps}, bootMACAddress: "52:54:00:aa:20:02", bmc: {address: "redfish://198.51.100.22/redfish/v1/Systems/1"}}
      - {name: r3-n2, labels: {rack: r3, pool: shop-apps}, bootMACAddress: "52:54:00:aa:30:02", bmc: {address: "redfish://198.51.100.32/redfish/v1/Systems/1"}}
      - {name: r1-n3, labels: {rack: r1, pool: lab}, bootMACAddress: "52:54:00:aa:10:03", bmc: {address: "redfish://198.51.100.13/redfish/v1/Systems/1"}}
      - {name: r2-n3, labels: {rack: r2, pool: lab}, bootMACAddress: "52:54:00:aa:20:03", bmc: {address: "redfish://198.51.100.23/redfish/v1/Systems/1"}}

  metalfleet:workloadCluster:
    - name: shop
      labels: {tier: production}
      infrastructure:
        provider: metal3
        endpoint: {address: 192.0.2.11, interface: bond0.100}
        machine:
          hostSelector: {pool: shop-servers}
          image:
            url: https://images.example.com/leap-15.6.qcow2
            checksum: https://images.example.com/leap-15.6.qcow2.sha256
            diskFormat: qcow2
        networks:
          - interface: bond0
            bond: {interfaces: [ens1f0, ens1f1], mode: 802.3ad, hashPolicy: layer3+4}
            mtu: 9000
          - interface: bond0.100
            vlan: {id: 100, link: bond0}
            cidr: 192.0.2.0/24
            start: 192.0.2.30
            end: 192.0.2.49
            gateway: 192.0.2.1
          - interface: bond0.200 # Storage.
            vlan: {id: 200, link: bond0}
            mtu: 9000
            cidr: 203.0.113.0/24
            start: 203.0.113.30
            end: 203.0.113.49
        dnsServers: [192.0.2.53]
      controlPlane:
        spreadBy: rack
        maxSurge: 0 # No rack has a spare host.
      workers:
        - name: apps
          replicas: 2
          machine:
            hostSelector: {pool: shop-apps}
      healthChecks: {reboot: true}
      snapshots:
        s3:
          endpoint: s3.example.com
          bucket: shop-snapshots
          accessKey:
            # pulumi config set --secret --path 'metalfleet:workloadCluster[0].snapshots.s3.accessKey'
            secure: v1:placeholder
          secretKey:
            # pulumi config set --secret --path 'metalfleet:workloadCluster[0].snapshots.s3.secretKey'
            secure: v1:placeholder
      rollout: {maxUnavailable: 1} # For all clusters of the manager.

    - name: lab
      labels: {tier: lab}
      infrastructure:
        provider: metal3
        endpoint: {address: 192.0.2.12}
        machine:
          hostSelector: {pool: lab}
          image:
            url: https://images.example.com/leap-15.6.qcow2
            checksum: https://images.example.com/leap-15.6.qcow2.sha256
            diskFormat: qcow2
        networks:
          - {interface: eno1, cidr: 192.0.2.0/24, start: 192.0.2.50, end: 192.0.2.59, gateway: 192.0.2.1}
        dnsServers: [192.0.2.53]
      controlPlane: {replicas: 1}
