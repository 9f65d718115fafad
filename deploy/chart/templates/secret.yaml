{{- with include "lull.secretEnv" . | fromJson -}}
apiVersion: v1
kind: Secret
{{ include "lull.metadata" (list $ (dict "name" (include "lull.secretName" $))) }}
type: Opaque
data:
  {{- range $name, $value := . }}
  {{ quote $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
