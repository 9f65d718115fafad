# lull's own settings are at the top level. Everything under `reloader` has the name and the meaning
# that it has in Reloader's chart, so a values file written for that chart works here.

# Each of these is the flag of the same name. Empty leaves lull's default, shown in brackets.
debounce: "" # quiet period per workload [5s]
debounceMax: "" # longest that further changes can put a restart off [1m]
settle: "" # wait after a write by a deploy tool whose state is out of sight [15s]
maxHold: "" # longest wait for one deploy operation [15m]
outageGrace: "" # how long kubelets are given to catch up after the API server was away [90s]
maxConcurrent: "" # rollouts under way at once [0: no cap]
progressDeadline: "" # when a rollout counts as stuck, for kinds that have no deadline [10m]
soak: "" # how long new pods must stay ready before a restart counts as good [0s]
holdNotice: "" # a hold gets an Event after this long [30s]
loopLimit: "" # restarts within loopWindow that count as a loop [5; 0: off]
loopWindow: "" # [10m]
loopDelay: "" # first delay of a looping workload, doubling [30s]
# Restart one workload first, and the rest only if it comes up healthy.
staged: false
# Decide and report only. The roles then allow no write to workloads or pods.
dryRun: false
# With `reloader.namespaces`: further namespaces that hold the Helm records or the Flux or Argo CD
# objects of the watched workloads, such as flux-system or argocd.
ownerNamespaces: []
# Operators whose pods lull restarts, each in the operator's own way: any of cloudnative-pg, eck, kruise and strimzi.
operators: []
# Further kinds that own pods. The roles grant what each needs.
#   - apiVersion: example.com/v1
#     kind: Queue
#     resource: queues
#     restart: evict # or report, {annotateOwner: KEY}, {annotatePod: KEY=VALUE}, {labelPod: KEY=VALUE}
customKinds: []
# Further arguments. The roles do not follow them: set scope and kinds with the values below.
extraArgs: []

# A ConfigStatus for each opted-in workload, by which a tenant can follow it. A dry run writes none.
configStatus:
  enabled: true
  # Install the kind, unless another release has. Empty means yes if the chart makes a ClusterRole.
  crd: ""
  # The groups that may read lull's heartbeat, which `lull wait` needs beside a ConfigStatus.
  readers: [system:authenticated]

# The rights for reloads in place. Read docs/security.md before you grant one. `watch` needs neither.
inPlace:
  # pods/proxy: call an app's reload endpoint.
  http: false
  # pods/exec: check that a pod has the new files, and send signals.
  exec: false
  # With exec, a ValidatingAdmissionPolicy holds lull's account to its fixed commands. It needs Kubernetes 1.30.
  admissionPolicy: true

image:
  # Empty means `lull`. A reference with a tag or a digest is used exactly as it stands.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  digest: ""
  # The path under `global.imageRegistry`. Empty means the repository without its host.
  name: ""
  pullPolicy: IfNotPresent

global:
  imageRegistry: ""
  # Names, or objects with a `name`.
  imagePullSecrets: []

nameOverride: ""
# The exact name of the Deployment. It also names lull's ledger, key and Lease.
fullnameOverride: ""
# Empty means the release's namespace.
namespace: ""

prometheusRule:
  enabled: false
  namespace: ""
  labels: {}
  annotations: {}
  # Label matchers that pick this installation's series, such as `job="lull"`. Empty means the job of
  # the chart's PodMonitor or ServiceMonitor or, with neither, every lull.
  selector: ""

reloader:
  # Scope. A list of namespaces, or `watchGlobally: false`, needs only Roles. lull's own namespace
  # is always on the list. Lists may be YAML lists or comma-separated text.
  watchGlobally: true
  namespaces: []
  ignoreNamespaces: "" # only when watching globally
  namespaceSelector: "" # only when watching globally
  resourceLabelSelector: "" # on ConfigMaps and Secrets
  ignoreSecrets: false
  ignoreConfigMaps: false
  ignoreJobs: false
  ignoreCronJobs: false
  isArgoRollouts: false
  isOpenshift: false
  enableCSIIntegration: false

  # default (the same as auto), auto, template, evict, env-vars or annotations.
  reloadStrategy: default
  # Treat every workload as if it had `reloader.stakater.com/auto: "true"`.
  autoReloadAll: false
  reloadOnCreate: false
  reloadOnDelete: false
  # Other names for the annotations. Keys: auto, configmap_auto, secret_auto, configmap, secret,
  # search, match, ignore, pausePeriod, pauseTime.
  custom_annotations: {}
  # Post to this URL on each change INSTEAD of restarting. It is kept in a Secret.
  webhookUrl: ""

  # Leader election. More than one replica turns it on too.
  enableHA: false
  logFormat: "" # text or json
  logLevel: "" # trace, debug, info, warning or error [info]
  enableMetricsByNamespace: false

  # Further labels for the Deployment's selector.
  matchLabels: {}

  deployment:
    replicas: 1
    revisionHistoryLimit: 2
    labels: {} # also on the pods
    annotations: {}
    pod:
      annotations: {}
    env:
      open: {} # NAME: value
      secret: {} # NAME: value, kept in a Secret that the chart makes
      existing: {} # secret-name: {NAME: key}
      field: {} # NAME: fieldPath
    # Enough for about 4,000 workloads and 40,000 ConfigMaps and Secrets. docs/performance.md has larger sizes.
    # If you set a limit below one of these requests, the request falls to that limit.
    resources:
      requests:
        cpu: 10m
        memory: 64Mi
    # Together these meet the restricted Pod Security Standard. On OpenShift, set runAsUser to null.
    securityContext:
      runAsNonRoot: true
      runAsUser: 65534
      seccompProfile:
        type: RuntimeDefault
    containerSecurityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
    # Timings only: initialDelaySeconds, periodSeconds, timeoutSeconds and the two thresholds.
    livenessProbe: {}
    readinessProbe: {}
    # These go into the pod as they are, as do hostUsers and automountServiceAccountToken.
    affinity: {} # empty, with leader election: prefer one replica per node
    dnsConfig: {}
    nodeSelector: {}
    priorityClassName: ""
    runtimeClassName: ""
    schedulerName: ""
    tolerations: []
    topologySpreadConstraints: []
    volumeMounts: []
    volumes: []

  # With `enabled: false` you make the roles, and Helm's notes list what they need beyond Reloader's.
  rbac:
    enabled: true
    labels: {}
  serviceAccount:
    create: true
    name: ""
    labels: {}
    annotations: {}

  # Any key makes a Service: port (9090), labels, annotations, ipFamilyPolicy, ipFamilies.
  service: {}

  # Both monitors also take namespace, interval, timeout, scheme, tlsConfig, relabelings and
  # metricRelabelings. Keep honorLabels on: lull's `namespace` label is the workload's.
  podMonitor: # also podTargetLabels, bearerTokenSecret
    enabled: false
    honorLabels: true
    labels: {}
    annotations: {}
  serviceMonitor: # also targetLabels, bearerTokenFile; it brings the Service with it
    enabled: false
    honorLabels: true
    labels: {}
    annotations: {}

  # `enabled`, when not set, means: with more than one replica. Takes maxUnavailable (1) or minAvailable.
  podDisruptionBudget: {}

  netpol:
    enabled: false
    # Who may scrape. Empty means anyone.
    from: []
    # Where the API server is. Empty means anywhere, on ports 443 and 6443.
    to: []
    # Further egress rules, such as for an alert URL that is in an existing Secret.
    extraEgress: []

  # Also takes recommenders, controlledResources, controlledValues, minAllowed and maxAllowed.
  verticalPodAutoscaler:
    enabled: false
    updatePolicy: {}
