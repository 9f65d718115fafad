# Values that Reloader's chart installs. Each is rendered as the release `prod` in the namespace `switch`.
# A key of `expect` is a kind, or `pod` (the pod's spec) or `container`, and then a path. null means "absent".
# `mentions` is text that the objects, as JSON, must contain.

case: a monitor's namespace is a template
values: |
  prometheusRule: {enabled: true}
  reloader:
    podMonitor: {enabled: true, namespace: "{{ .Release.Namespace }}"}
    serviceMonitor: {enabled: true, namespace: "{{ .Release.Name }}-monitoring"}
expect:
  PodMonitor/metadata/namespace: switch
  ServiceMonitor/metadata/namespace: prod-monitoring
mentions: job=\"switch/prod-lull\"
---
case: a monitor's namespace expands to nothing
values: |
  reloader: {podMonitor: {enabled: true, namespace: "{{ .Values.global.monitoring }}"}}
expect: {PodMonitor/metadata/namespace: switch}
---
case: metricRelabelings are expanded, and relabelings are not
values: |
  reloader:
    podMonitor:
      enabled: true
      metricRelabelings: [{targetLabel: site, replacement: "{{ .Release.Name }}"}]
      relabelings: [{targetLabel: site, replacement: "{{ .Release.Name }}"}]
expect:
  PodMonitor/spec/podMetricsEndpoints/0/metricRelabelings: [{targetLabel: site, replacement: prod}]
  PodMonitor/spec/podMetricsEndpoints/0/relabelings: [{targetLabel: site, replacement: "{{ .Release.Name }}"}]
---
case: the keys and values of labels and annotations are templates
values: |
  global: {domain: example.com}
  reloader:
    matchLabels: {tier: "{{ .Release.Name }}"}
    rbac: {labels: {"{{ .Release.Name }}": role}}
    serviceAccount: {annotations: {"{{ .Values.global.domain }}/owner": "{{ .Release.Namespace }}"}}
    service: {port: 80, labels: {"{{ .Release.Name }}": service}}
expect:
  Deployment/spec/selector/matchLabels/tier: prod
  ClusterRole/metadata/labels/prod: role
  ServiceAccount/metadata/annotations: {example.com/owner: switch}
  Service/metadata/labels/prod: service
---
case: templates call the named templates of Reloader's chart
values: |
  nameOverride: watcher
  reloader:
    serviceAccount: {name: account}
    deployment:
      labels: {built-from: '{{ include "reloader-chart" . | trunc 4 }}'}
      annotations:
        name: '{{ include "reloader-name" . }}'
        fullname: '{{- template "reloader-fullname" . }}'
        account: '{{ include "reloader-serviceAccountName" $ }}'
        text: '"reloader-name"'
expect:
  Deployment/metadata/labels/built-from: lull
  Deployment/metadata/annotations: {name: watcher, fullname: prod-watcher, account: account, text: '"reloader-name"'}
---
case: the security contexts are off
values: |
  reloader: {deployment: {securityContext: false, containerSecurityContext: false}}
expect: {pod/securityContext: null, container/securityContext: null}
---
case: readOnlyRootFileSystem holds without a security context
values: |
  reloader: {readOnlyRootFileSystem: true, deployment: {containerSecurityContext: null}}
expect: {container/securityContext: {readOnlyRootFilesystem: true}, pod/volumes: null}
---
case: a mount names the volume that readOnlyRootFileSystem brings
values: |
  reloader: {readOnlyRootFileSystem: true, deployment: {volumeMounts: [{name: tmp-volume, mountPath: /cache}]}}
expect: {pod/volumes: [{name: tmp-volume, emptyDir: {}}]}
---
case: the container is privileged
values: |
  reloader: {deployment: {containerSecurityContext: {privileged: true}}}
expect: {container/securityContext/privileged: true, container/securityContext/allowPrivilegeEscalation: null}
---
case: the container adds CAP_SYS_ADMIN
values: |
  reloader: {deployment: {containerSecurityContext: {capabilities: {add: [CAP_SYS_ADMIN]}}}}
expect: {container/securityContext/capabilities: {add: [CAP_SYS_ADMIN], drop: [ALL]}}
---
case: both limits are below the default requests
values: |
  reloader: {deployment: {resources: {limits: {cpu: 5m, memory: 63Mi}}}}
expect: {container/resources: {limits: {cpu: 5m, memory: 63Mi}, requests: {}}}
---
case: a limit in decimal units is just below the default request
values: |
  reloader: {deployment: {resources: {limits: {cpu: 1, memory: 67M}}}}
expect: {container/resources/requests: {cpu: 10m}}
---
case: limits are bare numbers
values: |
  reloader: {deployment: {resources: {limits: {cpu: 0.005, memory: 100000000}}}}
expect: {container/resources/requests: {memory: 64Mi}}
---
case: limits at or above the default requests leave them alone
values: |
  reloader: {deployment: {resources: {limits: {cpu: "0.01", memory: 0.5Gi}}}}
expect: {container/resources/requests: {cpu: 10m, memory: 64Mi}}
---
case: the user's own request stays
values: |
  reloader: {deployment: {resources: {requests: {memory: 16Mi}, limits: {memory: 32Mi}}}}
expect: {container/resources/requests: {cpu: 10m, memory: 16Mi}}
---
case: numbers and switches are in quotes
values: |
  reloader:
    enableHA: "true"
    serviceAccount: {automountServiceAccountToken: "false"}
    service: {port: "8080"}
    podDisruptionBudget: {enabled: "true", minAvailable: "1"}
    deployment:
      replicas: "3"
      revisionHistoryLimit: "0"
      automountServiceAccountToken: "true"
      livenessProbe: {timeoutSeconds: "7"}
expect:
  Deployment/spec/replicas: 3
  Deployment/spec/revisionHistoryLimit: 0
  ServiceAccount/automountServiceAccountToken: false
  Service/spec/ports/0/port: 8080
  PodDisruptionBudget/spec/minAvailable: 1
  pod/automountServiceAccountToken: true
  container/livenessProbe/timeoutSeconds: 7
---
case: numbers and switches in the pod are in quotes, and a label that looks like one stays text
values: |
  reloader:
    deployment:
      securityContext: {runAsUser: "1000680000", runAsNonRoot: "true"}
      tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: "30"}]
      topologySpreadConstraints:
        - {maxSkew: "1", topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {weight: "1"}}}
expect:
  pod/securityContext/runAsUser: 1000680000
  pod/securityContext/runAsNonRoot: true
  pod/tolerations/0/tolerationSeconds: 30
  pod/topologySpreadConstraints/0/maxSkew: 1
  pod/topologySpreadConstraints/0/labelSelector/matchLabels/weight: "1"
---
case: switches are words and numbers
values: |
  reloader: {enableHA: 1, ignoreJobs: "yes", ignoreCronJobs: "no", isOpenshift: 0, enableCSIIntegration: "${CSI}"}
expect:
  container/args: [--deployment-configs=false, --enable-csi-integration=true, --enable-ha=true, --ignored-workload-types=jobs]
---
case: false and 0 mean something
values: |
  reloader: {deployment: {replicas: 0, revisionHistoryLimit: 0, hostUsers: false, automountServiceAccountToken: false}}
expect:
  Deployment/spec/replicas: 0
  Deployment/spec/revisionHistoryLimit: 0
  pod/hostUsers: false
  pod/automountServiceAccountToken: false
---
case: switches that are on by default are left blank
values: |
  reloader:
    rbac:
      enabled:
    serviceAccount: {create: "", name: made-elsewhere}
expect: {ServiceAccount: null, Role: null, ClusterRole: null, pod/serviceAccountName: made-elsewhere}
---
case: names have white space around them
values: |
  fullnameOverride: " reloader"
  namespace: |
    switch
  reloader:
    serviceAccount: {name: "account "}
    deployment: {priorityClassName: "high "}
expect:
  Deployment/metadata/name: reloader
  Deployment/metadata/namespace: switch
  pod/serviceAccountName: account
  pod/priorityClassName: high
---
case: sections that are off hold placeholders
values: |
  reloader:
    watchGlobally: false
    namespaceSelector: {team: CHANGE_ME}
    podMonitor: {namespace: CHANGE_ME, interval: 30}
    serviceMonitor: {enabled: false, relabelings: none}
    podDisruptionBudget: {enabled: false, minAvailable: half}
    netpol: {enabled: false, from: anyone}
expect: {PodMonitor: null, ServiceMonitor: null, PodDisruptionBudget: null, NetworkPolicy: null}
---
case: values have a shape in which they do nothing
values: |
  reloader:
    ignoreNamespaces: {kube-system: true}
    deployment: {hostUsers: "false", env: {open: [{name: TZ, value: UTC}], existing: {alerts: [ALERT_SINK]}}}
expect:
  pod/hostUsers: null
  container/args: [--deployment-configs=false]
  container/env/2/name: POD_NAMESPACE
  container/env/3: null
---
case: a variable is given four times, and two are the chart's own
values: |
  reloader:
    deployment:
      env:
        open: {ALERT_SINK: slack, POD_NAME: fixed, EMPTY: []}
        secret: {ALERT_SINK: teams}
        existing: {alerts: {ALERT_SINK: sink}}
        field: {ALERT_SINK: "metadata.labels['sink']", POD_NAMESPACE: metadata.namespace, UNSET: false}
expect:
  container/env/0: {name: ALERT_SINK, valueFrom: {fieldRef: {fieldPath: "metadata.labels['sink']"}}}
  container/env/4: null
---
case: the user's own Secret has the release's name
values: |
  fullnameOverride: reloader
  reloader: {deployment: {env: {open: {ALERT_WEBHOOK_PROXY: "http://proxy.test"}, existing: {reloader: {ALERT_WEBHOOK_URL: url}}}}}
expect:
  Secret/metadata/name: reloader-env
  container/env/0/valueFrom/secretKeyRef: {name: reloader-env, key: ALERT_WEBHOOK_PROXY}
  container/env/1/valueFrom/secretKeyRef: {name: reloader, key: url}
---
case: labels repeat the chart's own
values: |
  reloader:
    matchLabels: {app: watcher}
    deployment: {labels: {app: watcher, app.kubernetes.io/name: watcher, provider: null}}
expect:
  Deployment/spec/selector/matchLabels: {app: watcher, release: prod}
  Deployment/spec/template/metadata/labels/app.kubernetes.io~1name: watcher
---
case: a budget has both bounds
values: |
  reloader: {podDisruptionBudget: {enabled: true, minAvailable: 1, maxUnavailable: 50%}}
expect: {PodDisruptionBudget/spec/maxUnavailable: 50%, PodDisruptionBudget/spec/minAvailable: null}
---
case: a budget has one bound turned off
values: |
  reloader: {podDisruptionBudget: {enabled: true, minAvailable: 1, maxUnavailable: false}}
expect: {PodDisruptionBudget/spec/maxUnavailable: null, PodDisruptionBudget/spec/minAvailable: 1}
---
case: a probe has zeros, a handler and keys that are not read
values: |
  reloader: {deployment: {livenessProbe: {timeoutSeconds: 0, tcpSocket: {port: 80}, terminationGracePeriodSeconds: 30s}}}
expect: {container/livenessProbe: {httpGet: {path: /healthz, port: http}, failureThreshold: 5, timeoutSeconds: 5}}
---
case: the pull secret is one object, not a list
values: |
  global: {imagePullSecrets: {name: registry}}
expect: {pod/imagePullSecrets: [{name: registry}]}
---
case: the pull secrets have a blank and a repeat
values: |
  global: {imagePullSecrets: [registry, "", {name: registry}, {name: 7}]}
expect: {pod/imagePullSecrets: [{name: registry}, {name: "7"}]}
---
case: Reloader's tag is a decimal number
values: |
  image: {repository: mirror.test/stakater/reloader, tag: 1.4}
mentions: '"image":"lull:'
---
case: a selector has escaped quotes
values: |
  reloader: {resourceLabelSelector: '\"stage in (a,b)\"'}
expect: {container/args/1: '--resource-label-selector="stage in (a,b)"'}
---
case: a monitor's token is YAML in text
values: |
  reloader: {podMonitor: {enabled: true, bearerTokenSecret: "{name: scrape, key: token}"}}
expect: {PodMonitor/spec/podMetricsEndpoints/0/bearerTokenSecret: {name: scrape, key: token}}
---
case: an alert URL is a placeholder with an impossible port
values: |
  reloader: {netpol: {enabled: true}, deployment: {env: {secret: {ALERT_WEBHOOK_URL: "https://alerts.test:99999"}}}}
expect: {NetworkPolicy/spec/egress/2/ports: [{port: 443}]}
