resource "kubernetes_manifest" "web" {
  manifest = {
    apiVersion = "apps/v1"
    kind       = "Deployment"
    metadata = {
      name        = "web"
      namespace   = var.namespace
      annotations = { "reloader.stakater.com/auto" = "true" }
    }
    spec = {
      replicas = 1
      selector = { matchLabels = { app = "web" } }
      template = {
        metadata = {
          labels = { app = "web" }
          # With one annotation declared, any other fails the next apply with "inconsistent result".
          annotations = { team = "shop" }
        }
        spec = {
          containers = [{
            name    = "app"
            image   = var.image
            envFrom = [{ secretRef = { name = kubernetes_secret_v1.db.metadata[0].name } }]
          }]
        }
      }
    }
  }
}
