apiVersion: v2
name: lull
description: Restarts workloads when their ConfigMaps and Secrets change, in the lull between deploys
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [configmap, secret, reload, reloader]
annotations:
  # The image when the values name none, or name Reloader's. It is not in values.yaml, where a
  # Reloader values file would overwrite it. A release puts its published name here.
  lull.dev/image: lull
