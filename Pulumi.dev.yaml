# The stack that `make up` brings up on the sandbox. Its passphrase, `sandbox`, is public: keep real secrets out.
encryptionsalt: v1:qsVVJUGGJ/s=:v1:ns/qsM+J3wBTeLkz:cjzNkkecVyhjd5ud6v89z4s2WGkODA==
config:
  metalfleet:bareMetal:
    cluster: mgmt
    hostDefaults:
      bmc:
        password:
          secure: v1:T+ESqWUufEYNVTVu:kC9dbXgrXU77KbIYdHgAMmWkOWlyTwa4pLty9OIfgv4BlsCJ
        username: metal
    hosts: examples/inventories/rack1.csv
    ironic:
      networking:
        dhcp:
          networkCIDR: 172.22.0.0/24
          rangeBegin: 172.22.0.100
          rangeEnd: 172.22.0.200
        interface: eno2
        ipAddress: 172.22.0.2
      nodeSelector:
        node-role.kubernetes.io/control-plane: "true"
  metalfleet:bundle: .sandbox/bundle
  metalfleet:clusters:
    harvester: # The sandbox makes a Harvester of a cluster with such a name.
      kubeconfig: .sandbox/harvester.kubeconfig
    mgmt:
      kubeconfig: .sandbox/mgmt.kubeconfig
  metalfleet:harvesterMcm:
    cluster: harvester
    guests:
      - kubernetesVersion: v1.35.8+rke2r1
        name: shop
        pools:
          - {name: all, quantity: 3, image: ubuntu, network: vlan100, sshUser: ubuntu}
        protect: false # So that `pulumi destroy` works here.
    images:
      - {name: ubuntu, url: "https://images.example.com/noble.img"}
    manager: rancher
    networks:
      - {name: vlan100, vlan: 100}
  metalfleet:ocmFleet:
    cluster: mgmt
    hub:
      apiServer: https://hub.example.com:6443
      # Nothing answers at that address, so its CA cannot be found. Leave `ca` out for a real hub.
      ca: |
        -----BEGIN CERTIFICATE-----
        c2FuZGJveA==
        -----END CERTIFICATE-----
      protect: false # So that `pulumi destroy` works here.
    hubAsSpoke: true
    spokes:
      - name: edge-1
        labels: {region: north}
      - name: edge-2
        labels: {region: south}
    spokesFrom: examples/ocm/spokes # The sandbox's hub never dials them.
  metalfleet:rancherVcluster:
    bootstrapPassword:
      secure: v1:T+ESqWUufEYNVTVu:kC9dbXgrXU77KbIYdHgAMmWkOWlyTwa4pLty9OIfgv4BlsCJ
    cluster: harvester
    hostname: rancher.invalid # Nothing listens, so no port is taken.
    name: rancher
    splitDns: true
    verifyUrl: false
