{{- if .Values.job.hooks }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  {{- with .Values.job.release }}
  labels:
    app.kubernetes.io/instance: {{ . }}
  {{- end }}
  annotations:
    helm.sh/hook: {{ .Values.job.hooks }}
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        stand-in.test/ready-after: {{ .Values.job.duration | quote }}
        stand-in.test/exit-code: {{ .Values.job.exitCode | quote }}
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: migrate:1
{{- end }}
