terraform {
  required_providers {
    kubernetes = {
      source = "registry.terraform.io/hashicorp/kubernetes"
    }
  }
}

variable "namespace" {}
variable "password" {}
variable "image" {}

resource "kubernetes_secret_v1" "db" {
  metadata {
    name      = "db"
    namespace = var.namespace
  }
  data = { password = var.password }
}
