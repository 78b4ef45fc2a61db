apiVersion: v1
baseDomain: example.com
metadata:
  name: edge
platform:
  baremetal:
    hosts:
      - name: master-0
        role: master
        bmc:
          address: idrac-virtualmedia://192.0.2.51/redfish/v1/Systems/System.Embedded.1
          username: root
          password: example-password
          disableCertificateVerification: true
        bootMACAddress: 52:54:00:aa:50:01
        bootMode: UEFISecureBoot
        rootDeviceHints:
          minSizeGigabytes: 400
          rotational: false
      - name: worker-0
        role: worker
        bmc:
          address: ipmi://192.0.2.52
          username: root
          password: example-password
        bootMACAddress: 52:54:00:aa:50:02
        hardwareProfile: default
