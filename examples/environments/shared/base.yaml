# What every environment has. Paths start in this file's folder.
config:
  metalfleet:bareMetal:
    cluster: mgmt
    hostDefaults:
      state: running
      bmc:
        username: metal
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
  metalfleet:rancherVcluster:
    name: rancher
    cluster: harvester
  metalfleet:harvesterMcm:
    cluster: harvester
    manager: rancher
    images:
      - {name: ubuntu, url: "https://images.example.com/noble.img"}
    networks:
      - {name: vlan100, vlan: 100}
    workloads:
      - name: support
        namespace: default
        manifest: support.yaml
    guests:
      - name: shop
        kubernetesVersion: v1.35.8+rke2r1
        pools:
          - {name: all, quantity: 3, image: ubuntu, network: vlan100, sshUser: ubuntu}
      - name: reports
        kubernetesVersion: v1.35.8+rke2r1
        pools:
          - {name: all, quantity: 3, image: ubuntu, network: vlan100, sshUser: ubuntu}
