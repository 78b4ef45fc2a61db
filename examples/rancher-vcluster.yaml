# Rancher in a virtual cluster on Harvester, from the vcluster chart, managing that same Harvester.
# Without `importHarvester` and the project, it works on any cluster that has an ingress controller.
config:
  metalfleet:clusters:
    harvester:
      kubeconfig: ~/.kube/harvester.yaml # By its VIP, never through a Rancher.
  metalfleet:rancherVcluster:
    hostname: rancher.example.com # Must resolve to Harvester's VIP.
    # pulumi config set --secret --path metalfleet:rancherVcluster.bootstrapPassword
    bootstrapPassword:
      secure: v1:placeholder:placeholder
    importHarvester: true
    storage:
      sizeGib: 40
    content:
      users:
        - username: operator
          # pulumi config set --secret --path 'metalfleet:rancherVcluster.content.users[0].password'
          password:
            secure: v1:placeholder:placeholder
      projects:
        - name: machines
          cluster: harvester
          namespaces: [machines]
          bindings:
            - role: project-owner
              subjects: [operator]
