apiVersion: v1beta1
kind: AgentConfig
metadata:
  name: lab
rendezvousIP: 198.51.100.91
hosts:
  - hostname: lab-1
    role: master
    rootDeviceHints:
      wwn: "0x5000c500a1b2c391"
    interfaces:
      - name: eno1
        macAddress: "52:54:00:aa:90:01"
    networkConfig:
      interfaces:
        - name: eno1
          type: ethernet
          state: up
          mac-address: "52:54:00:aa:90:01"
          ipv4:
            enabled: true
            dhcp: false
            address:
              - ip: 198.51.100.91
                prefix-length: 24
      routes:
        config:
          - destination: 0.0.0.0/0
            next-hop-address: 198.51.100.1
            next-hop-interface: eno1
