{{- /* The PodMonitor and the ServiceMonitor, which differ only in the names of their fields. */ -}}
{{- $v := include "lull.values" . | fromJson -}}
{{- range list
  (dict "kind" "PodMonitor" "values" $v.reloader.podMonitor "endpoints" "podMetricsEndpoints" "token" "bearerTokenSecret" "labels" "podTargetLabels")
  (dict "kind" "ServiceMonitor" "values" $v.reloader.serviceMonitor "endpoints" "endpoints" "token" "bearerTokenFile" "labels" "targetLabels") }}
{{- if and .values.enabled (not (include "lull.lacks" (list $ "monitoring.coreos.com/v1"))) }}
{{- $endpoint := dict "port" "http" "path" "/metrics" "honorLabels" .values.honorLabels }}
{{- $_ := set .values "metricRelabelings" (include "lull.expand" (list $ (toYaml (.values.metricRelabelings | default list))) | fromYamlArray) }}
{{- /* Reloader's chart pastes this value into its YAML, so there it works only as text, such as "{name: a, key: b}". */}}
{{- if kindIs "string" .values.bearerTokenSecret }}{{ $_ = set .values "bearerTokenSecret" (fromYaml .values.bearerTokenSecret) }}{{ end }}
{{- range $field, $value := pick .values "interval" "scheme" "tlsConfig" "relabelings" "metricRelabelings" .token | merge (dict "scrapeTimeout" .values.timeout) }}
{{- if $value }}{{ $_ := set $endpoint $field $value }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ .kind }}
{{ include "lull.metadata" (list $ (pick .values "namespace" "labels" "annotations")) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote $v.namespace }}]
  selector:
    matchLabels:
      {{- include "lull.selector" $ | nindent 6 }}
  {{- if get .values .labels }}
  {{- pick .values .labels | toYaml | nindent 2 }}
  {{- end }}
  {{ .endpoints }}:
    {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
{{- end }}
