{{- /* Binds the rights of files/rights.yaml where each applies. */ -}}
{{- $v := include "lull.values" . | fromJson -}}
{{- $fullname := include "lull.fullname" . -}}
{{- /* Outside its own namespace, the name must tell this lull from one of the same name elsewhere. */ -}}
{{- $unique := printf "%s-in-%s" $fullname $v.namespace -}}

{{- $roles := list (dict "name" (print $fullname "-state") "rules" (include "lull.rules" (list $ "own" list))) -}}
{{- if $v.scope -}}
{{- range $v.scope -}}
{{- $roles = append $roles (dict "name" $unique "namespace" . "rules" (include "lull.rules" (list $ "watched" (list .)))) -}}
{{- end -}}
{{- range $v.ownerNamespaces -}}
{{- if not (has . $v.scope) -}}
{{- $roles = append $roles (dict "name" $unique "namespace" . "rules" (include "lull.rules" (list $ "owner" (list .)))) -}}
{{- end -}}
{{- end -}}
{{- else -}}
{{- $roles = append $roles (dict "name" $unique "clusterWide" true "rules" (include "lull.rules" (list $ "watched" list))) -}}
{{- end -}}

{{- if $v.reloader.rbac.enabled }}
{{- range $roles }}
{{- $kind := empty .clusterWide | ternary "Role" "ClusterRole" }}
{{- $metadata := include "lull.metadata" (list $ (set . "labels" $v.reloader.rbac.labels)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "lull.serviceAccountName" $ | quote }}
    namespace: {{ quote $v.namespace }}
{{- end }}
{{- end }}
