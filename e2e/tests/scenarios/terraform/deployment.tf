resource "kubernetes_deployment_v1" "web" {
  metadata {
    name        = "web"
    namespace   = var.namespace
    annotations = { "reloader.stakater.com/auto" = "true" }
  }
  spec {
    replicas = 1
    selector {
      match_labels = { app = "web" }
    }
    template {
      metadata {
        labels = { app = "web" }
      }
      spec {
        container {
          name  = "app"
          image = var.image
          env_from {
            secret_ref {
              name = kubernetes_secret_v1.db.metadata[0].name
            }
          }
        }
      }
    }
  }
}
