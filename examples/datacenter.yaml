# A whole site in one stack; docs/datacenter.md walks through it.
#   rancher        on three of four servers. It manages itself, those servers and harvester-a, and is the OCM hub.
#   store, edge    on five more servers. rancher manages them, and store joins the hub.
#   harvester-a    runs the guests shop and batch, which join the hub.
#   harvester-lab  is managed by a Rancher of its own, in a virtual cluster on it.
config:
  metalfleet:clusters:
    harvester-a:
      kubeconfig: ~/.kube/harvester-a.yaml # By its VIP, never through a Rancher.
    harvester-lab:
      kubeconfig: ~/.kube/harvester-lab.yaml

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
      - name: rack2-n1
        labels: {role: store, rack: rack2}
        bootMACAddress: "52:54:00:aa:20:01"
        bmc: {address: "redfish://198.51.100.21/redfish/v1/Systems/1"}
        rootDeviceHints: {model: BOSS}
      - name: rack3-n1
        labels: {role: store, rack: rack3}
        bootMACAddress: "52:54:00:aa:30:01"
        bmc: {address: "redfish://198.51.100.31/redfish/v1/Systems/1"}
        rootDeviceHints: {model: BOSS}
      - name: rack4-n1
        labels: {role: store, rack: rack4}
        bootMACAddress: "52:54:00:aa:40:01"
        bmc: {address: "redfish://198.51.100.41/redfish/v1/Systems/1"}
        rootDeviceHints: {model: BOSS}
      - name: rack2-n2
        labels: {role: edge, rack: rack2}
        bootMACAddress: "52:54:00:aa:20:02"
        bmc: {address: "redfish://198.51.100.22/redfish/v1/Systems/1"}
        rootDeviceHints: {model: BOSS}
      - name: rack3-n2
        labels: {role: edge, rack: rack3}
        bootMACAddress: "52:54:00:aa:30:02"
        bmc: {address: "redfish://198.51.100.32/redfish/v1/Systems/1"}
        rootDeviceHints: {model: BOSS}
      - name: rack1-db # In use: it is registered, and never rebooted or written to.
        state: running
        labels: {role: database}
        bootMACAddress: "52:54:00:aa:10:05"
        bmc: {address: "redfish://198.51.100.15/redfish/v1/Systems/1"}

  metalfleet:selfManagedRancher:
    clusterName: rancher
    namespace: metal3
    bootstrap:
      dockerNetwork: provisioning # self-managed-metal3.yaml shows how to make it.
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
    content:
      users:
        - username: operator
          password:
            # pulumi config set --secret --path 'metalfleet:selfManagedRancher.content.users[0].password'
            secure: v1:placeholder
      projects:
        - {name: Checkout, cluster: store, namespaces: [checkout]}

  metalfleet:workloadCluster:
    - name: store
      labels: {tier: production}
      controlPlane: {spreadBy: rack, maxSurge: 0} # One server in each of three racks, and no spare.
      healthChecks: {reboot: true}
      infrastructure:
        provider: metal3
        endpoint: {address: 192.0.2.11}
        machine:
          hostSelector: {role: store}
          image:
            url: https://images.example.com/leap-15.6.qcow2
            checksum: https://images.example.com/leap-15.6.qcow2.sha256
            diskFormat: qcow2
        networks:
          - interface: bond0
            bond: {interfaces: [ens1f0, ens1f1], mode: 802.3ad}
          - interface: bond0.100
            vlan: {id: 100, link: bond0}
            cidr: 192.0.2.0/24
            start: 192.0.2.30
            end: 192.0.2.39
            gateway: 192.0.2.1
        dnsServers: [192.0.2.53]
    - name: edge
      controlPlane: {replicas: 1}
      infrastructure:
        provider: metal3
        endpoint: {address: 192.0.2.12}
        machine:
          hostSelector: {role: edge}
          image:
            url: https://images.example.com/leap-15.6.qcow2
            checksum: https://images.example.com/leap-15.6.qcow2.sha256
            diskFormat: qcow2
        networks:
          - {interface: eno1, cidr: 192.0.2.0/24, start: 192.0.2.40, end: 192.0.2.49, gateway: 192.0.2.1}
        dnsServers: [192.0.2.53]

  metalfleet:harvesterMcm:
    cluster: harvester-a
    manager: rancher
    networks:
      - {name: vlan100, vlan: 100} # The VLAN needs a DHCP server.
    images:
      - name: ubuntu
        url: https://images.example.com/noble-server-cloudimg-amd64-20261201.img
    guests:
      - name: shop
        kubernetesVersion: v1.35.8+rke2r1
        pools:
          - {name: servers, roles: [etcd, controlPlane], quantity: 3, image: ubuntu, network: vlan100, sshUser: ubuntu}
          - {name: workers, roles: [worker], quantity: 2, memoryGib: 16, image: ubuntu, network: vlan100, sshUser: ubuntu}
      - name: batch
        kubernetesVersion: v1.35.8+rke2r1
        pools:
          - {name: all, quantity: 3, image: ubuntu, network: vlan100, sshUser: ubuntu}

  metalfleet:rancherVcluster:
    name: lab-rancher
    cluster: harvester-lab
    hostname: lab.example.com # Must resolve to the VIP of harvester-lab.
    bootstrapPassword:
      # pulumi config set --secret --path metalfleet:rancherVcluster.bootstrapPassword
      secure: v1:placeholder
    importHarvester: true

  metalfleet:ocmFleet:
    cluster: rancher
    hub:
      apiServer: https://192.0.2.10:6443
    spokes:
      - {name: shop, cluster: shop, labels: {tier: production}}
      - {name: batch, cluster: batch, labels: {tier: batch}}
      - {name: store, cluster: store, labels: {tier: production}}
