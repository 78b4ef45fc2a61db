apiVersion: v1
kind: ConfigMap
metadata:
  name: support
  namespace: default
data:
  contact: platform@example.com
