{{- $v := include "lull.values" . | fromJson -}}
{{- if and $v.prometheusRule.enabled (not (include "lull.lacks" (list . "monitoring.coreos.com/v1"))) -}}
{{- /* The Prometheus Operator names a job after the PodMonitor, or after the Service. */ -}}
{{- $any := `job=~".+"` -}}
{{- $own := $any -}}
{{- if $v.reloader.podMonitor.enabled -}}
{{- $own = printf `job="%s/%s"` (include "lull.namespace" (list . $v.reloader.podMonitor.namespace)) (include "lull.fullname" .) -}}
{{- else if $v.reloader.serviceMonitor.enabled -}}
{{- $own = printf `job="%s"` (include "lull.fullname" .) -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "lull.metadata" (list . (pick $v.prometheusRule "namespace" "labels" "annotations")) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace $any ($v.prometheusRule.selector | default $own) | fromYaml | toYaml | nindent 2 }}
{{- end }}
