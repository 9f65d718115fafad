# Turns on every object that the chart can make, in one namespace.
prometheusRule: {enabled: true}
reloader:
  watchGlobally: false
  enableCSIIntegration: true
  isArgoRollouts: true
  isOpenshift: true
  webhookUrl: http://hook.test:8080/changed
  matchLabels: {tier: 1}
  deployment:
    replicas: 2
    annotations: {owner: "{{ .Release.Name }}"}
    dnsConfig: {options: [{name: ndots, value: "1"}]}
    env:
      open: {POD_NAME: repeated, ANSWER: 42}
      field: {NODE: spec.nodeName}
    nodeSelector: {spot: false}
    readinessProbe: {periodSeconds: "3", httpGet: {path: /metrics}}
    tolerations: [{operator: Exists}]
    volumeMounts: [{name: scratch, mountPath: /scratch}]
    volumes: [{name: scratch, emptyDir: {}}]
  netpol: {enabled: true, to: [{ipBlock: {cidr: 127.0.0.1/32}}]}
  podMonitor: {enabled: true, timeout: 5s, labels: {release: prometheus}}
  service: {labels: {release: prometheus}}
  serviceMonitor: {enabled: true}
  verticalPodAutoscaler:
    enabled: true
    updatePolicy: {updateMode: Off}
