apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-db
  namespace: {{ .Values.namespace | default .Release.Namespace }}
  {{- if .Values.earlySecret }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
  {{- end }}
data:
  password: {{ .Values.password | b64enc }}
