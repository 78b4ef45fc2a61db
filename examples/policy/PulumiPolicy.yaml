description: Checks the Kubernetes objects that metalfleet declares
runtime:
  name: python
  options:
    virtualenv: venv
