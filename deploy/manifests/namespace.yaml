apiVersion: v1
kind: Namespace
metadata:
  name: lull
  labels:
    pod-security.kubernetes.io/enforce: restricted
