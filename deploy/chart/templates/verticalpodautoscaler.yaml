{{- $vpa := (include "lull.values" . | fromJson).reloader.verticalPodAutoscaler -}}
{{- if and $vpa.enabled (not (include "lull.lacks" (list . "autoscaling.k8s.io/v1"))) -}}
{{- $policy := $vpa.updatePolicy | default dict -}}
{{- /* YAML reads a bare Off as false. */ -}}
{{- if eq (toString $policy.updateMode) "false" }}{{ $_ := set $policy "updateMode" "Off" }}{{ end -}}
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
{{ include "lull.metadata" (list . dict) }}
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "lull.fullname" . | quote }}
  {{- range $field, $value := dict "recommenders" $vpa.recommenders "updatePolicy" $policy }}
  {{- if $value }}
  {{- dict $field $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  resourcePolicy:
    containerPolicies:
      - containerName: lull
        {{- range $field, $value := pick $vpa "controlledResources" "controlledValues" "maxAllowed" "minAllowed" }}
        {{- if $value }}
        {{- dict $field $value | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}
