apiVersion: v1
kind: Secret
metadata:
  name: edge-1-bmc
  namespace: edge
stringData:
  username: admin
  password: example-password
---
apiVersion: siteconfig.open-cluster-management.io/v1alpha1
kind: ClusterInstance
metadata:
  name: edge
  namespace: edge
spec:
  baseDomain: example.com
  cpuArchitecture: x86_64
  nodes:
    - hostName: edge-1.example.com
      role: master
      bmcAddress: idrac-virtualmedia://192.0.2.81/redfish/v1/Systems/System.Embedded.1
      bmcCredentialsName:
        name: edge-1-bmc
      bootMACAddress: "52:54:00:aa:80:01"
      bootMode: UEFISecureBoot
      rootDeviceHints:
        deviceName: /dev/disk/by-path/pci-0000:01:00.0-scsi-0:2:0:0
      nodeNetwork:
        interfaces:
          - name: eno1
            macAddress: "52:54:00:aa:80:01"
          - name: eno2
            macAddress: "52:54:00:aa:80:02"
        config:
          interfaces:
            - name: bond0
              type: bond
              state: up
              mtu: 9000
              link-aggregation:
                mode: 802.3ad
                options:
                  miimon: 140
                port: [eno1, eno2]
              ipv4:
                enabled: false
            - name: bond0.80
              type: vlan
              state: up
              vlan:
                base-iface: bond0
                id: 80
              ipv4:
                enabled: true
                dhcp: false
                address:
                  - ip: 198.51.100.81
                    prefix-length: 24
          dns-resolver:
            config:
              server: [198.51.100.2]
          routes:
            config:
              - destination: 0.0.0.0/0
                next-hop-address: 198.51.100.1
                next-hop-interface: bond0.80
                table-id: 254
    - hostName: edge-2.example.com
      role: worker
      bmcAddress: redfish-virtualmedia://192.0.2.82/redfish/v1/Systems/1
      bmcCredentialsName:
        name: edge-2-bmc
      bootMACAddress: "52:54:00:aa:80:11"
