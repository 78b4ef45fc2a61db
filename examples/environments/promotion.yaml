stages:
  - dev
  - staging
