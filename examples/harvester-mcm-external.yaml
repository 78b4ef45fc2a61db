# A Harvester under a Rancher that runs elsewhere, which also imports a second Harvester and a cluster.
config:
  metalfleet:clusters:
    harvester:
      kubeconfig: ~/.kube/harvester.yaml # By its VIP, never through a Rancher.
    rancher:
      kubeconfig: ~/.kube/rancher.yaml # Of the cluster that Rancher runs on.
    branch:
      kubeconfig: ~/.kube/branch-harvester.yaml
    legacy:
      kubeconfig: ~/.kube/legacy.yaml
  metalfleet:harvesterMcm:
    cluster: harvester
    manager: rancher
    workloads:
      - name: status-page
        namespace: status
        manifest: harvester/status-page.yaml
      - name: podinfo
        namespace: podinfo
        chart: {name: podinfo, repository: "oci://ghcr.io/stefanprodan/charts", version: 6.9.0}
    clusterNetworks:
      - name: data
        uplinks:
          - nics: [eno3, eno4]
            bondMode: 802.3ad
    networks:
      - {name: vlan100, clusterNetwork: data, vlan: 100} # The VLAN needs a DHCP server.
    images:
      - name: ubuntu
        url: https://images.example.com/noble-server-cloudimg-amd64-20261201.img
    ipPools:
      - name: shop
        network: vlan100
        guests: [shop]
        ranges:
          - {subnet: 198.51.100.0/24, rangeStart: 198.51.100.200, rangeEnd: 198.51.100.220, gateway: 198.51.100.1}
    guests:
      - name: shop
        kubernetesVersion: v1.35.8+rke2r1
        pools:
          - {name: servers, roles: [etcd, controlPlane], quantity: 3, image: ubuntu, network: vlan100, sshUser: ubuntu}
          - name: workers
            roles: [worker]
            quantity: 2
            memoryGib: 16
            image: ubuntu
            network: vlan100
            sshUser: ubuntu
            extraDisks: [{sizeGib: 100}]
            rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # Harvester needs no room for a spare VM.
    content:
      login:
        provider: genericoidc
        issuer: https://sso.example.com
        clientId: rancher
        # pulumi config set --secret --path metalfleet:harvesterMcm.content.login.clientSecret
        clientSecret:
          secure: v1:placeholder:placeholder
      projects:
        - name: shop # On the Harvester, since it names no cluster.
          namespaces: [shop]
          quota: {limitsCpu: 64, limitsMemory: 256Gi}
          namespaceQuota: {limitsCpu: 32, limitsMemory: 128Gi}
          containerDefaults: {limitsCpu: 1, limitsMemory: 1Gi}
          bindings:
            - {role: project-member, subjects: ["genericoidc_group://shop"]}
      imports:
        - legacy
        - {cluster: branch, harvester: true}
