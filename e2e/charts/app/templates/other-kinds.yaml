{{- if .Values.otherKinds }}
{{- range $suffix, $kind := dict "store" "StatefulSet" "agent" "DaemonSet" }}
{{- $name := printf "%s-%s" $.Release.Name $suffix }}
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  {{- if eq $kind "StatefulSet" }}
  replicas: {{ $.Values.replicas }}
  serviceName: {{ $name }}
  {{- else }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels:
      app: {{ $name }}
  template:
    metadata:
      labels:
        app: {{ $name }}
    spec:
      containers:
        - name: app
          image: {{ $.Values.image }}
          envFrom:
            - secretRef:
                name: {{ $.Release.Name }}-db
{{- end }}
{{- end }}
