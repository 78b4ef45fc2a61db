# The peer: OpenTofu, with the files read once into locals and the Secrets as typed resources.
terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}

locals {
  secrets = jsondecode(file("Secret.json"))
  hosts   = jsondecode(file("BareMetalHost.json"))
}

resource "kubernetes_secret_v1" "login" {
  for_each = local.secrets
  metadata {
    name      = each.key
    namespace = each.value.metadata.namespace
  }
  data = each.value.stringData
}

resource "kubernetes_manifest" "host" {
  for_each = local.hosts
  manifest = each.value
}
