# Rancher on vSphere with a worker pool, started from Rancher Desktop in place of kind.
config:
  metalfleet:selfManagedRancher:
    bootstrap:
      kubeconfig: ~/.kube/config
      context: rancher-desktop
    infrastructure:
      provider: vsphere
      server: vcenter.example.com
      thumbprint: "5F:6B:2E:C1:0D:7A:44:93:B8:1E:0C:62:D9:35:AF:70:81:4C:E2:19"
      datacenter: dc1
      username:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.infrastructure.username
        secure: v1:placeholder
      password:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.infrastructure.password
        secure: v1:placeholder
      endpoint:
        address: 192.0.2.10 # Point rancher.example.com here.
      machine:
        template: ubuntu-2404
        network: VM Network
        datastore: vsan
    workers:
      - name: apps
        replicas: 2
        machine:
          memoryGib: 32
    rancher:
      hostname: rancher.example.com
      bootstrapPassword:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.rancher.bootstrapPassword
        secure: v1:placeholder
