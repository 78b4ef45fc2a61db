# Ironic and the CRDs only. `pulumi stack output --show-secrets` gives what the operator needs on a workstation.
config:
  metalfleet:clusters:
    kind:
      kubeconfig: ~/.kube/config
      context: kind-metal3
  metalfleet:bareMetal:
    mode: developer
    ironic:
      nodeSelector:
        kubernetes.io/hostname: metal3-control-plane
      networking:
        ipAddress: 172.18.0.2
