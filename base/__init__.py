"""What every other package stands on. It knows nothing of Kubernetes or Pulumi."""
