{{- $account := (include "lull.values" . | fromJson).reloader.serviceAccount -}}
{{- if $account.create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "lull.metadata" (list . (pick $account "name" "labels" "annotations")) }}
{{- with pick $account "automountServiceAccountToken" }}
{{ toYaml . }}
{{- end }}
{{- end }}
