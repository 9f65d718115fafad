{{- if .Values.deployment }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Values.namespace | default .Release.Namespace }}
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  replicas: {{ .Values.replicas }}
  progressDeadlineSeconds: {{ .Values.progressDeadline }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      {{- if .Values.bareAnnotations }}
      annotations:
      {{- end }}
    spec:
      containers:
        - name: {{ .Values.container }}
          image: {{ .Values.image }}
          envFrom:
            - secretRef:
                name: {{ .Release.Name }}-db
            {{- range .Values.externalSecrets }}
            - secretRef:
                name: {{ . }}
            {{- end }}
            {{- range .Values.externalConfigMaps }}
            - configMapRef:
                name: {{ . }}
            {{- end }}
{{- end }}
