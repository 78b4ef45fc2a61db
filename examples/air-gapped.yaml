# kind, then Docker containers that run RKE2 and Rancher, with no internet. docs/air-gap.md walks through it.
config:
  metalfleet:airGapped: true
  metalfleet:inside: [example.com] # The site's own domains.
  metalfleet:bundle: bundle
  metalfleet:bundleUrl: http://files.example.com:8000 # A web server that shows the bundle's folder.
  metalfleet:registry:
    host: registry.example.com:5000
    # For a private CA: pulumi config set --path metalfleet:registry.ca < ca.pem
    username: puller
    password:
      # pulumi config set --secret --path metalfleet:registry.password
      secure: v1:placeholder
  metalfleet:selfManagedRancher:
    infrastructure:
      provider: docker
    rancher:
      hostname: rancher.example.com
      bootstrapPassword:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.rancher.bootstrapPassword
        secure: v1:placeholder
