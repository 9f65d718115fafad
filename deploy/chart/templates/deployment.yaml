{{- $v := include "lull.values" . | fromJson -}}
{{- $d := $v.reloader.deployment -}}
{{- /* Reloader's stock labels give its version, which would be false here. */ -}}
{{- if and $d.labels.version (eq (toString $d.labels.provider) "stakater") -}}
{{- $_ := set $d.labels "version" .Chart.AppVersion -}}
{{- end -}}
{{- if and (has "rbac" $v.blank) (not $v.reloader.rbac.enabled) -}}
{{- $_ := set $d "annotations" (merge (dict "chart/no-roles" "true") ($d.annotations | default dict)) -}}
{{- end -}}
{{- $podAnnotations := include "lull.strings" (list . $d.pod.annotations) | fromJson -}}
{{- /* Variables are read once, so a changed Secret needs a new pod. */ -}}
{{- with include "lull.secretEnv" . | fromJson -}}
{{- $_ := set $podAnnotations "checksum/env" (toJson . | sha256sum) -}}
{{- end -}}
{{- $pullSecrets := list -}}
{{- range $v.global.imagePullSecrets -}}
{{- $name := . }}{{ if kindIs "map" . }}{{ $name = .name }}{{ end -}}
{{- $pullSecrets = append $pullSecrets (include "lull.option" $name) | compact | uniq -}}
{{- end -}}
{{- $_ := set $d "volumes" (include "lull.volumes" $v | fromJsonArray) -}}
{{- /*
Server-side apply cannot go to Recreate from a strategy that was left at its default, as Reloader's is.
The upgrade that takes over such a Deployment rolls without a surge, and the next one can.
*/ -}}
{{- $live := lookup "apps/v1" "Deployment" $v.namespace (include "lull.fullname" .) -}}
{{- $takesOver := and $live (ne (first $live.spec.template.spec.containers).name "lull") -}}
apiVersion: apps/v1
kind: Deployment
{{ include "lull.metadata" (list . (pick $d "labels" "annotations")) }}
spec:
  replicas: {{ int $d.replicas }}
  revisionHistoryLimit: {{ include "lull.text" $d.revisionHistoryLimit | default "2" }}
  strategy:
    {{- if or $v.ha $takesOver }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ ternary 1 0 $v.ha }}
      maxUnavailable: 1
    {{- else }}
    # Without an election, two pods must never run at once.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "lull.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lull.labels" (list . (merge (include "lull.selector" . | fromYaml) $d.labels)) | nindent 8 }}
      {{- with $podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "lull.serviceAccountName" . | quote }}
      # A Service named lull would otherwise add LULL_* variables, which are lull's settings.
      enableServiceLinks: false
      {{- with $pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick $d "affinity" "automountServiceAccountToken" "dnsConfig" "hostUsers" "priorityClassName" "runtimeClassName" "schedulerName" "securityContext" "tolerations" "topologySpreadConstraints" "volumes" }}
      {{- if or $value (kindIs "bool" $value) }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with $d.nodeSelector }}
      nodeSelector:
        {{- include "lull.strings" (list $ .) | fromJson | toYaml | nindent 8 }}
      {{- end }}
      {{- if and $v.ha (not $d.affinity) }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "lull.selector" . | nindent 20 }}
      {{- end }}
      containers:
        - name: lull
          image: {{ (include "lull.image" . | fromJson).reference | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy | default "IfNotPresent" }}
          args:
            {{- include "lull.args" . | nindent 12 }}
          env:
            {{- include "lull.env" . | nindent 12 }}
          ports:
            - name: http
              containerPort: 9090
          {{- range $probe, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            httpGet:
              path: {{ $path }}
              port: http
            {{- range $timing, $default := dict "failureThreshold" 5 "initialDelaySeconds" 0 "periodSeconds" 0 "successThreshold" 0 "timeoutSeconds" 5 }}
            {{- with get (get $d $probe) $timing | default $default }}
            {{ $timing }}: {{ int . }}
            {{- end }}
            {{- end }}
          {{- end }}
          {{- range $field, $value := dict "resources" (include "lull.resources" $v | fromJson) "securityContext" (include "lull.containerSecurityContext" $v | fromJson) "volumeMounts" $d.volumeMounts }}
          {{- if $value }}
          {{- dict $field $value | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
