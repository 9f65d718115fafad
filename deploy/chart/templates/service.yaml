{{- $r := (include "lull.values" . | fromJson).reloader -}}
{{- if or $r.service $r.serviceMonitor.enabled -}}
{{- if $r.serviceMonitor.enabled -}}
{{- $_ := set $r.service "labels" (merge (include "lull.selector" . | fromYaml) ($r.service.labels | default dict)) -}}
{{- end -}}
apiVersion: v1
kind: Service
{{ include "lull.metadata" (list . (pick $r.service "labels" "annotations")) }}
spec:
  selector:
    {{- include "lull.selector" . | nindent 4 }}
  # A lull whose watches are behind is not ready, and that is when its metrics matter most.
  publishNotReadyAddresses: true
  {{- range $field, $value := pick $r.service "ipFamilyPolicy" "ipFamilies" }}
  {{- if $value }}
  {{- dict $field $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  ports:
    - name: http
      port: {{ $r.service.port | default 9090 | int }}
      targetPort: http
{{- end }}
