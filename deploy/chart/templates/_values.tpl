{{/* Reads the values once, so that no other template has to mind how they were spelt. */}}

{{/* A scalar as text. Helm reads numbers as floats and would print 1000000 as 1e+06. */}}
{{- define "lull.text" -}}
{{- if kindIs "invalid" . -}}
{{- else if and (kindIs "float64" .) (eq (floor .) .) -}}{{ printf "%.0f" . }}
{{- else -}}{{ toString . }}
{{- end -}}
{{- end -}}

{{/* A YAML list or comma-separated text, as a JSON list without blanks. */}}
{{- define "lull.list" -}}
{{- $items := list -}}
{{- range kindIs "slice" . | ternary . (list .) -}}
{{- range include "lull.text" . | splitList "," }}{{ $items = append $items (trim .) }}{{ end -}}
{{- end -}}
{{- compact $items | toJson -}}
{{- end -}}

{{/* Turns keys of a map into real booleans, in place. Takes the map and each key's default. */}}
{{- define "lull.switches" -}}
{{- $map := first . -}}
{{- range $key, $default := last . -}}
{{- $text := get $map $key | include "lull.text" | lower -}}
{{- $_ := set $map $key (empty $text | ternary $default (eq $text "true")) -}}
{{- end -}}
{{- end -}}

{{/* Drops nulls from nested maps, in place. Helm leaves some behind, notably in a subchart. */}}
{{- define "lull.dropNulls" -}}
{{- range $key, $value := . -}}
{{- if kindIs "invalid" $value }}{{ $_ := unset $ $key }}
{{- else if kindIs "map" $value }}{{ include "lull.dropNulls" $value }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Makes each named key of a map a map, in place. Takes the map, then the keys. */}}
{{- define "lull.sections" -}}
{{- $map := first . -}}
{{- range rest . }}{{ $_ := set $map . (get $map . | default dict) }}{{ end -}}
{{- end -}}

{{/*
The values as JSON, with every section present, switches as booleans and lists as lists.
It adds `namespace`, `scope` (the watched namespaces; empty means all) and `ha`.
*/}}
{{- define "lull.values" -}}
{{- $v := toJson .Values | fromJson -}}
{{- include "lull.dropNulls" $v -}}
{{- include "lull.sections" (list $v "global" "image" "prometheusRule" "reloader") -}}
{{- $r := $v.reloader -}}
{{- include "lull.sections" (list $r "custom_annotations" "deployment" "netpol" "podDisruptionBudget" "podMonitor" "rbac" "service" "serviceAccount" "serviceMonitor" "verticalPodAutoscaler") -}}
{{- $d := $r.deployment -}}
{{- include "lull.sections" (list $d "env" "labels" "livenessProbe" "pod" "readinessProbe") -}}
{{- include "lull.sections" (list $d.env "existing" "field" "open" "secret") -}}

{{- $replicas := get $d "replicas" | include "lull.text" | default "1" | atoi -}}
{{- $_ := set $d "replicas" $replicas -}}

{{- include "lull.switches" (list $v (dict "dryRun" false "staged" false)) -}}
{{- include "lull.switches" (list $r (dict "watchGlobally" true)) -}}
{{- range list "autoReloadAll" "enableCSIIntegration" "enableHA" "enableMetricsByNamespace" "enablePProf" "ignoreConfigMaps" "ignoreCronJobs" "ignoreJobs" "ignoreSecrets" "isArgoRollouts" "isOpenshift" "reloadOnCreate" "reloadOnDelete" "syncAfterRestart" -}}
{{- include "lull.switches" (list $r (dict . false)) -}}
{{- end -}}
{{- range list $v.prometheusRule $r.netpol $r.verticalPodAutoscaler -}}
{{- include "lull.switches" (list . (dict "enabled" false)) -}}
{{- end -}}
{{- range list $r.podMonitor $r.serviceMonitor -}}
{{- include "lull.switches" (list . (dict "enabled" false "honorLabels" true)) -}}
{{- end -}}
{{- include "lull.switches" (list $r.rbac (dict "enabled" true)) -}}
{{- include "lull.switches" (list $r.serviceAccount (dict "create" true)) -}}
{{- include "lull.switches" (list $r.podDisruptionBudget (dict "enabled" (gt $replicas 1))) -}}

{{- $_ = set $v "ownerNamespaces" (include "lull.list" $v.ownerNamespaces | fromJsonArray | uniq | sortAlpha) -}}
{{- range list "namespaces" "ignoreNamespaces" "namespaceSelector" "resourceLabelSelector" -}}
{{- $_ = set $r . (get $r . | include "lull.list" | fromJsonArray) -}}
{{- end -}}

{{- $_ = set $v "namespace" (include "lull.text" $v.namespace | default .Release.Namespace) -}}
{{- $_ = set $v "scope" list -}}
{{- if or $r.namespaces (not $r.watchGlobally) -}}
{{- $_ = set $v "scope" (append $r.namespaces $v.namespace | uniq | sortAlpha) -}}
{{- end -}}
{{- /* Two replicas without an election would both write the ledger and both restart. */ -}}
{{- $_ = set $v "ha" (or $r.enableHA (gt $replicas 1)) -}}

{{- if and $r.ignoreSecrets $r.ignoreConfigMaps -}}
{{- fail "reloader.ignoreSecrets and reloader.ignoreConfigMaps are both true, which leaves nothing to watch: set one of them to false" -}}
{{- end -}}
{{- toJson $v -}}
{{- end -}}
