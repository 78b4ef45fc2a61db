name: metalfleet
description: From bare metal to a managed fleet of Kubernetes clusters
runtime:
  name: python
  options:
    virtualenv: .venv
config:
  # So that no resource can fall back to the caller's current kubeconfig context.
  pulumi:disable-default-providers:
    value: [kubernetes]
