{{- /*
Makes a deploy fail if its config does not come up. Copy this file into your chart's `templates`, and set:

  lullWait:
    image: REGISTRY/lull:0.1.0
    namespace: lull                # where lull runs; needed only with grantLedger
    workloads:                     # Deployments, StatefulSets or DaemonSets; each name may be a template
      - deployment/{{ .Release.Name }}
    timeout: ""                    # for `lull wait --timeout`; empty for its default
    imagePullSecrets: []
    grantLedger: false             # true makes a Role in lull's namespace; the default where there is no ConfigStatus

With no workloads it renders nothing. lull's docs/runbook.md shows it at work.
*/ -}}
{{- $wait := .Values.lullWait | default dict }}
{{- if $wait.workloads }}
{{- $name := printf "%s-lull-wait" (.Release.Name | trunc 53 | trimSuffix "-") }}
{{- $lull := $wait.namespace | default "lull" }}
{{- $hasStatuses := .Capabilities.APIVersions.Has "lull.dev/v1alpha1/ConfigStatus" }}
{{- $grantLedger := dig "grantLedger" (not $hasStatuses) $wait }}
{{- $workloads := list }}
{{- range $wait.workloads }}
{{- $workload := tpl . $ }}
{{- if not (regexMatch "^(deployment|statefulset|daemonset)/[^/]+$" $workload) }}
{{- fail (printf "lullWait.workloads has %q: write deployment/NAME, statefulset/NAME or daemonset/NAME" $workload) }}
{{- end }}
{{- $workloads = append $workloads $workload }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
rules:
  # Read the workloads that it waits for.
  {{- range $workloads }}
  - apiGroups: [apps]
    resources: [{{ dir . }}s]
    resourceNames: [{{ base . | quote }}]
    verbs: [get]
  {{- end }}
  # Judge their pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Tell the current revision from older ones.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  {{- /* Under plain `helm template` no kind is known. Nobody holds a right on a kind that the cluster lacks, or could grant it. */}}
  {{- if and (not $grantLedger) (or $hasStatuses (not (.Capabilities.APIVersions.Has "apps/v1/Deployment"))) }}
  # Learn from lull how they stand.
  - apiGroups: [lull.dev]
    resources: [configstatuses]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace }}
{{- if $grantLedger }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}.{{ .Release.Namespace }}
  namespace: {{ $lull }}
rules:
  # Read the ledger, which says what has changed and when. It holds no value.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
  # Learn whether lull has seen this deploy's change yet.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}.{{ .Release.Namespace }}
  namespace: {{ $lull }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}.{{ .Release.Namespace }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    # Helm does not link a hook to its release. lull goes by this label.
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
  annotations:
    helm.sh/hook: post-upgrade,post-rollback
    # Ahead of the chart's own hooks, so that those meet the new pods.
    helm.sh/hook-weight: "-10"
    helm.sh/hook-delete-policy: before-hook-creation
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  # A second try would only put off the rollback.
  backoffLimit: 0
  template:
    # A lull that ignores Jobs sees only the pod.
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
      annotations:
        helm.sh/hook: post-upgrade,post-rollback
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      # A Service named lull would otherwise add LULL_* variables, which are lull's settings.
      enableServiceLinks: false
      {{- with $wait.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: wait
          image: {{ required "lullWait.image is missing: give lull's image" $wait.image | quote }}
          args:
            - wait
            - --namespace={{ .Release.Namespace }}
            {{- if or $grantLedger $wait.namespace }}
            - --state-namespace={{ $lull }}
            {{- end }}
            {{- with $wait.timeout }}
            - --timeout={{ . }}
            {{- end }}
            {{- range $workloads }}
            - {{ . }}
            {{- end }}
          # The pod's status then says why the deploy failed.
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
{{- end }}
