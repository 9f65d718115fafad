# Two replicas across zones, with a disruption budget, a NetworkPolicy and a PodMonitor.
fullnameOverride: reloader
reloader:
  enableHA: true
  logFormat: json
  reloadStrategy: annotations
  deployment:
    replicas: 2
    tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app: reloader
    livenessProbe:
      periodSeconds: 20
  podDisruptionBudget:
    enabled: true
    minAvailable: 1
  podMonitor:
    enabled: true
    interval: 30s
  netpol:
    enabled: true
    from:
      - namespaceSelector:
          matchLabels:
            kubernetes.io/metadata.name: monitoring
