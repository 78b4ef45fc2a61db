# Rancher on a cluster that exists, with Entra ID, nightly backups and an imported cluster.
# Set each secret with `pulumi config set --secret --path`, such as metalfleet:rancher.server.bootstrapPassword.
config:
  metalfleet:clusters:
    mgmt: {kubeconfig: ~/.kube/mgmt.yaml} # By its own API, never through Rancher.
    edge: {kubeconfig: ~/.kube/edge.yaml}
  metalfleet:rancher:
    cluster: mgmt
    server: # For a Rancher that runs already, write `existing: true` in place of all of `server`.
      hostname: rancher.example.com
      bootstrapPassword: {secure: "v1:placeholder:placeholder"}
      backup:
        s3:
          endpoint: s3.eu-west-1.amazonaws.com
          region: eu-west-1
          bucket: example-rancher-backups
          accessKey: {secure: "v1:placeholder:placeholder"}
          secretKey: {secure: "v1:placeholder:placeholder"}
        # From `openssl rand -base64 32`. Keep a copy outside this stack: no backup opens without it.
        encryptionKey: {secure: "v1:placeholder:placeholder"}
        schedule: "0 2 * * *"
        retention: 14
    content:
      adminPassword: {secure: "v1:placeholder:placeholder"}
      login:
        provider: azuread
        tenantId: 7d3f2c1e-5b4a-4e69-8f70-1a2b3c4d5e6f
        applicationId: 0c9e8d7f-6a5b-4c3d-9e2f-a1b2c3d4e5f6
        applicationSecret: {secure: "v1:placeholder:placeholder"}
        allowedPrincipalIds: ["azuread_group://3e4f5a6b-7c8d-4e9f-a0b1-c2d3e4f5a6b7"]
      globalBindings:
        - {role: admin, subjects: ["azuread_group://3e4f5a6b-7c8d-4e9f-a0b1-c2d3e4f5a6b7"]}
      imports: [edge]
