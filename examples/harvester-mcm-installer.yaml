# Before installation: the installer's file for each node, the first of which registers with Rancher.
# Once Harvester runs, add it to `clusters` as `harvester` and remove `installed: false`.
config:
  metalfleet:clusters:
    rancher:
      kubeconfig: ~/.kube/rancher.yaml
  metalfleet:harvesterMcm:
    cluster: harvester
    manager: rancher
    installed: false
    installer:
      version: v1.8.2
      # pulumi config set --secret --path metalfleet:harvesterMcm.installer.token
      token:
        secure: v1:placeholder:placeholder
      sshAuthorizedKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample ops@example.com"]
      vip: 192.0.2.10
      subnet: 192.0.2.0/24
      gateway: 192.0.2.1
      dnsNameservers: [192.0.2.53]
      ntpServers: [ntp.example.com]
      systemSettings:
        overcommit-config: {cpu: 800, memory: 100, storage: 150}
      nodes:
        - {hostname: node1, ip: 192.0.2.11, interfaces: [eno1, eno2], device: /dev/disk/by-id/wwn-0x5000c500a1b2c3d1}
        - {hostname: node2, ip: 192.0.2.12, interfaces: [eno1, eno2], device: /dev/disk/by-id/wwn-0x5000c500a1b2c3d2}
        - {hostname: node3, ip: 192.0.2.13, interfaces: [eno1, eno2], device: /dev/disk/by-id/wwn-0x5000c500a1b2c3d3}
