# A trial on one Linux machine with Docker: kind, then three containers that run RKE2 and Rancher.
config:
  metalfleet:selfManagedRancher:
    infrastructure:
      provider: docker
    rancher:
      hostname: rancher.example.com
      bootstrapPassword:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.rancher.bootstrapPassword
        secure: v1:placeholder
