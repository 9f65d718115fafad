{{- $budget := (include "lull.values" . | fromJson).reloader.podDisruptionBudget -}}
{{- if $budget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "lull.metadata" (list . dict) }}
spec:
  {{- if and $budget.minAvailable (not $budget.maxUnavailable) }}
  minAvailable: {{ include "lull.text" $budget.minAvailable }}
  {{- else }}
  maxUnavailable: {{ include "lull.text" $budget.maxUnavailable | default "1" }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "lull.selector" . | nindent 6 }}
{{- end }}
