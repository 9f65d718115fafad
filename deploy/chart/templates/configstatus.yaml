{{- /* The kind ConfigStatus, and the rights with which tenants read it. */ -}}
{{- $v := include "lull.values" . | fromJson -}}
{{- $fullname := include "lull.fullname" . -}}
{{- $rbac := $v.reloader.rbac -}}
{{- if $v.configStatus.enabled }}

{{- /* Helm installs nothing from a crds folder on an upgrade, and refuses an object that another release owns. */ -}}
{{- if $v.configStatus.crd }}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "configstatuses.lull.dev" }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- $isOurs := and (eq (get $owner "meta.helm.sh/release-name") .Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if or (not $live) $isOurs }}
---
{{ .Files.Get "files/configstatus.yaml" | trim }}
{{- end }}
{{- end }}

{{- if and $rbac.enabled (or $v.configStatus.crd (not $v.scope)) }}
{{- $labels := merge (dict "rbac.authorization.k8s.io/aggregate-to-view" "true") ($rbac.labels | default dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lull.metadata" (list . (dict "name" (printf "%s-in-%s-view" $fullname $v.namespace) "clusterWide" true "labels" $labels)) }}
rules:
  # Kubernetes adds this to the roles view, edit and admin.
  - apiGroups: [lull.dev]
    resources: [configstatuses]
    verbs: [get, list, watch]
{{- end }}

{{- if and $rbac.enabled $v.configStatus.readers }}
{{- $name := print $fullname "-heartbeat" }}
{{- $metadata := include "lull.metadata" (list . (dict "name" $name "labels" $rbac.labels)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ $metadata }}
rules:
  # A tenant's `lull wait` learns from it whether lull has seen a change yet. It names no namespace or workload.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ print $fullname ".heartbeat" | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $name }}
subjects:
  {{- range $v.configStatus.readers }}
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
