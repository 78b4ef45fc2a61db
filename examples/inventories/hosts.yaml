hosts:
  - name: rack1-n1
    state: new
    bootMACAddress: 52:54:00:12:10:01
    bmc:
      address: redfish-virtualmedia://192.0.2.11/redfish/v1/Systems/1
      username: metal
    rootDeviceHints:
      serialNumber: 0012345601
    networkData:
      address: 198.51.100.11/24
      gateway: 198.51.100.1
      nameservers: [198.51.100.2]
    labels:
      rack: r1
  - name: rack1-db
    state: running
    bootMACAddress: 52:54:00:12:10:03
    bmc:
      address: ipmi://[2001:db8::13]
      username: metal
