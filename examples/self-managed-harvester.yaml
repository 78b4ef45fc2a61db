# Rancher on three Harvester virtual machines, behind a Harvester load balancer.
config:
  metalfleet:selfManagedRancher:
    infrastructure:
      provider: harvester
      kubeconfig:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.infrastructure.kubeconfig < harvester.yaml
        secure: v1:placeholder
      cloudConfig:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.infrastructure.cloudConfig < cloud-config.yaml
        secure: v1:placeholder
      targetNamespace: rancher
      ipPool: management
      machine:
        image: default/leap-15.6
        networks: [default/vlan10]
        sshUser: opensuse
        sshKeyPair: default/platform
    rancher:
      hostname: rancher.example.com
      bootstrapPassword:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.rancher.bootstrapPassword
        secure: v1:placeholder
