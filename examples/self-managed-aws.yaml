# Rancher on EC2, with etcd snapshots in S3. Point rancher.example.com at the stack's `address` output.
config:
  metalfleet:selfManagedRancher:
    infrastructure:
      provider: aws
      region: eu-west-1
      credentials:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.infrastructure.credentials
        secure: v1:placeholder
      allowedCidrs: [198.51.100.0/24]
      machine:
        ami: ami-0123456789abcdef0
    snapshots:
      s3: # With no keys, the control plane's instance profile needs access to the bucket.
        endpoint: s3.amazonaws.com
        region: eu-west-1
        bucket: example-rancher-snapshots
    rancher:
      hostname: rancher.example.com
      bootstrapPassword:
        # pulumi config set --secret --path metalfleet:selfManagedRancher.rancher.bootstrapPassword
        secure: v1:placeholder
