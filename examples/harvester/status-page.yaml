apiVersion: apps/v1
kind: Deployment
metadata:
  name: status-page
spec:
  replicas: 2
  selector:
    matchLabels: {app: status-page}
  template:
    metadata:
      labels: {app: status-page}
    spec:
      containers:
        - name: web
          image: registry.example.com/status-page:1.4.0
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: status-page
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: status-page}
