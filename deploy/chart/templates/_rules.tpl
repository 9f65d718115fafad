{{/* Every permission that lull has, with its reason. Each template takes the output of "lull.values". */}}

{{/* In the watched namespaces. */}}
{{- define "lull.rules.scope" -}}
{{- $r := .reloader -}}
{{- $writes := not .dryRun -}}
# Notice changes to config. Values become digests as they arrive. Helm's records are among these.
- apiGroups: [""]
  resources: {{ include "lull.rules.sources" . }}
  verbs: [list, watch]
# Learn who reads which config, read again after a conflict, and restart by patching the template.
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch{{ if $writes }}, patch{{ end }}]
# Tell the current revision from older ones during a rollout.
- apiGroups: [apps]
  resources: [replicasets, controllerrevisions]
  verbs: [list]
{{- if $writes }}
# Optional: write a restart's cause on its revision, for `kubectl rollout history`.
- apiGroups: [apps]
  resources: [replicasets, controllerrevisions]
  verbs: [patch]
{{- end }}
# Find stale pods, and follow those that were released from their ReplicaSet.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- if $writes }}
# Release a pod so that its replacement starts first. Remove a surplus released pod, or the stale pod
# that blocks a StatefulSet's rollout.
- apiGroups: [""]
  resources: [pods]
  verbs: [patch, delete]
# Replace pods within their disruption budget, where the template must not change.
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
{{- if not $r.ignoreJobs }}
# A Job runs again by being deleted and created; a patch gives its fields back to their managers. Helm's hooks are Jobs too.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch{{ if $writes }}, create, delete, patch{{ end }}]
{{- else if and $writes (not $r.ignoreCronJobs) }}
# A CronJob fires by way of a new Job.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
{{- end }}
{{- if not $r.ignoreCronJobs }}
# Learn which config a CronJob reads. It is never written.
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch]
{{- end }}
{{- if $r.isArgoRollouts }}
# Restart Argo Rollouts. A custom resource's lists cannot be merged by a patch, hence update.
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch{{ if $writes }}, patch, update{{ end }}]
{{- end }}
{{- if $r.isOpenshift }}
# Restart OpenShift's DeploymentConfigs.
- apiGroups: [apps.openshift.io]
  resources: [deploymentconfigs]
  verbs: [get, list, watch{{ if $writes }}, patch, update{{ end }}]
{{- end }}
{{- if $r.enableCSIIntegration }}
# Notice rotations by the Secrets Store CSI driver.
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasses, secretproviderclasspodstatuses]
  verbs: [list, watch]
{{- end }}
# Report restarts, holds and failures on the workload.
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{ include "lull.rules.deployers" . }}
{{- end -}}

{{/* In `ownerNamespaces`. */}}
{{- define "lull.rules.owner" -}}
# Ask Helm's records whether a release is being written.
- apiGroups: [""]
  resources: {{ include "lull.rules.sources" . }}
  verbs: [list]
# Tell from Helm's hooks whether it has yet to write, or has finished.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- if not .reloader.ignoreJobs }}
# The same, for hooks that are Jobs.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
{{- end }}
{{ include "lull.rules.deployers" . }}
{{- end -}}

{{- define "lull.rules.deployers" -}}
# Ask a Flux Kustomization whether it is applying.
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [get]
# Ask a Flux HelmRelease whether it is upgrading.
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [get]
# See whether Flux has fetched a revision that it has yet to apply.
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [gitrepositories, ocirepositories, buckets, helmcharts, externalartifacts]
  verbs: [get]
# Find the Argo CD Application that owns a workload, and ask whether it is syncing.
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [get, list]
{{- end -}}

{{- define "lull.rules.sources" -}}
[{{ list (ternary "" "configmaps" .reloader.ignoreConfigMaps) (ternary "" "secrets" .reloader.ignoreSecrets) | compact | join ", " }}]
{{- end -}}

{{/* On Namespace objects. Takes the list of those that a Role names, which is empty for the ClusterRole. */}}
{{- define "lull.rules.namespaces" -}}
# Read lull.dev/freeze, lull.dev/mode and lull.dev/window{{ if not . }}, and follow the namespace selector{{ end }}.
- apiGroups: [""]
  resources: [namespaces]
  {{- if . }}
  resourceNames: {{ toJson . }}
  verbs: [get]
  {{- else }}
  verbs: [list, watch]
  {{- end }}
{{- end -}}

{{/* In lull's own namespace. Takes the instance's name. */}}
{{- define "lull.rules.state" -}}
# Find the ledger's shards and add one. Kubernetes cannot limit these two verbs to several names.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, create]
# Keep the ledger, from which lull knows what changed while it was down.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, update]
  resourceNames:
    {{- range until 32 }}
    - {{ printf "%s-ledger-%d" $ . | quote }}
    {{- end }}
# Make the key for the digests, once.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
# Read that key, and replace it if it is damaged.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ printf "%s-key" . | quote }}]
  verbs: [get, update]
# Make the Lease, once.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
# Record up to when lull has watched, elect a leader, and read the instance's freeze.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote . }}]
  verbs: [get, update]
{{- end -}}
