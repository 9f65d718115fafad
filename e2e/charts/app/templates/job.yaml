{{- if .Values.job.hooks }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: {{ .Values.job.hooks }}
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        e2e.lull.dev/ready-after: {{ .Values.job.duration | quote }}
        e2e.lull.dev/exit-code: {{ .Values.job.exitCode | quote }}
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: migrate:1
{{- end }}
