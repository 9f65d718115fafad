{{- $r := (include "lull.values" . | fromJson).reloader -}}
{{- if $r.netpol.enabled -}}
{{- /* The port of each alert or webhook URL. One that the chart cannot see is taken to be HTTPS. */ -}}
{{- $urls := include "lull.secretEnv" . | fromJson -}}
{{- $ports := list -}}
{{- range include "lull.env" . | fromYamlArray -}}
{{- if has .name (list "ALERT_WEBHOOK_URL" "ALERT_WEBHOOK_PROXY" "LULL_WEBHOOK_URL") -}}
{{- $url := get $urls .name | trim | lower | default "https://" -}}
{{- $port := regexFind "^([a-z0-9]+://)?[^/?#]*" $url | regexFind ":[0-9]+$" | trimPrefix ":" | atoi -}}
{{- if or (lt $port 1) (gt $port 65535) }}{{ $port = hasPrefix "https:" $url | ternary 443 80 }}{{ end -}}
{{- $ports = append $ports $port -}}
{{- end -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "lull.metadata" (list . dict) }}
spec:
  podSelector:
    matchLabels:
      {{- include "lull.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Metrics.
    - ports:
        - port: http
      {{- with $r.netpol.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    # The API server. A policy sees the port behind the Service, which is often 6443.
    - ports:
        - port: 443
        - port: 6443
      {{- with $r.netpol.to }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    # DNS. OpenShift serves it on 5353.
    - ports:
        {{- range $r.isOpenshift | ternary (list 53 5353) (list 53) }}
        - {port: {{ . }}, protocol: UDP}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
    {{- with uniq $ports }}
    # Alerts and the webhook.
    - ports:
        {{- range . }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- with $r.netpol.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
