# Rancher on three of four servers; the fourth is the spare for rollouts. Metal3 moves in with the cluster.
config:
  metalfleet:selfManagedRancher:
    namespace: metal3
    bootstrap:
      # A Docker bridge that holds this machine's provisioning interface:
      #   docker network create -o com.docker.network.bridge.name=provisioning \
      #     --subnet 172.22.0.0/24 --gateway 172.22.0.1 --ip-range 172.22.0.240/28 provisioning
      #   ip link set eno2 master provisioning
      dockerNetwork: provisioning
      provisioningInterface: eth0
    infrastructure:
      provider: metal3
      endpoint:
        address: 192.0.2.10 # Point rancher.example.com here.
        interface: eno1
      machine:
        hostSelector:
          role: rancher
        image:
          url: https://images.example.com/leap-15.6.qcow2
          checksum: https://images.example.com/leap-15.6.qcow2.sha256
          diskFormat: qcow2
      networks:
        - {interface: eno1, cidr: 192.0.2.0/24, start: 192.0.2.20, end: 192.0.2.29, gateway: 192.0.2.1}
        - {interface: eno2, cidr: 172.22.0.0/24, start: 172.22.0.20, end: 172.22.0.29}
      dnsServers: [192.0.2.53]
    rancher:
      hostname: rancher.example.com
      bootstrapPassword:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.rancher.bootstrapPassword
        secure: v1:placeholder
  metalfleet:bareMetal:
    cluster: rancher
    mode: pivot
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
    hostDefaults:
      state: new
      labels:
        role: rancher
      bmc:
        username: metal
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.hostDefaults.bmc.password
          secure: v1:placeholder
    hosts:
      - name: rack1-n1
        bootMACAddress: "52:54:00:aa:10:01"
        bmc: {address: "redfish://198.51.100.11/redfish/v1/Systems/1"}
        rootDeviceHints: {wwn: "0x5000c500a1b2c3d1"}
      - name: rack1-n2
        bootMACAddress: "52:54:00:aa:10:02"
        bmc: {address: "redfish://198.51.100.12/redfish/v1/Systems/1"}
        rootDeviceHints: {wwn: "0x5000c500a1b2c3d2"}
      - name: rack1-n3
        bootMACAddress: "52:54:00:aa:10:03"
        bmc: {address: "redfish://198.51.100.13/redfish/v1/Systems/1"}
        rootDeviceHints: {wwn: "0x5000c500a1b2c3d3"}
      - name: rack1-n4
        bootMACAddress: "52:54:00:aa:10:04"
        bmc: {address: "redfish://198.51.100.14/redfish/v1/Systems/1"}
        rootDeviceHints: {wwn: "0x5000c500a1b2c3d4"}
