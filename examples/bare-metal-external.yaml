# The operator only, pointed at an Ironic elsewhere. Add `ironic.ca` if a private CA signed its certificate.
config:
  metalfleet:clusters:
    mgmt:
      kubeconfig: ~/.kube/config
      context: mgmt
  metalfleet:bareMetal:
    mode: external
    hosts: inventories/rack1.csv
    hostDefaults:
      bmc:
        username: metal
        password:
          # pulumi config set --secret --path metalfleet:bareMetal.hostDefaults.bmc.password
          secure: v1:placeholder
    ironic:
      url: https://ironic.example.com:6385/v1/
      username: baremetal-operator
      password:
        # pulumi config set --secret --path metalfleet:bareMetal.ironic.password
        secure: v1:placeholder
    operator:
      deployKernelUrl: https://images.example.com/ironic-python-agent.kernel
      deployRamdiskUrl: https://images.example.com/ironic-python-agent.initramfs
      imagePullPolicy: IfNotPresent
    certManager:
      existing: true
