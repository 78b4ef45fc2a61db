apiVersion: v1
kind: Secret
metadata:
  name: worker-1-bmc
stringData:
  username: admin
  password: example-password
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: worker-1
  labels:
    rack: r7
spec:
  online: true
  bootMACAddress: 52:54:00:aa:70:01
  bmc:
    address: redfish://192.0.2.71/redfish/v1/Systems/1
    credentialsName: worker-1-bmc
  rootDeviceHints:
    wwn: 0x5000c500a1b2c3d4
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: storage-1
spec:
  online: true
  externallyProvisioned: true
  bootMACAddress: 52:54:00:aa:70:02
  bmc:
    address: ipmi://192.0.2.72
    credentialsName: storage-1-bmc
