{{/* Names, labels and the metadata that all objects share. */}}

{{- define "lull.name" -}}
{{- include "lull.option" .Values.nameOverride | default .Chart.Name | lower | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "lull.fullname" -}}
{{- $name := printf "%s-%s" .Release.Name (include "lull.name" .) -}}
{{- if and (contains "lull" .Release.Name) (eq (include "lull.name" .) "lull") }}{{ $name = .Release.Name }}{{ end -}}
{{- include "lull.option" .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "lull.chart" -}}
{{- printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" -}}
{{- end -}}

{{- define "lull.serviceAccountName" -}}
{{- $account := (include "lull.values" . | fromJson).reloader.serviceAccount -}}
{{- include "lull.text" $account.name | default ($account.create | ternary (include "lull.fullname" .) "default") -}}
{{- end -}}

{{/* A map of labels or annotations as JSON, with text values and templates expanded. Takes the root and the map. */}}
{{- define "lull.strings" -}}
{{- $strings := dict -}}
{{- range $key, $value := last . | default dict -}}
{{- $_ := set $strings (include "lull.expand" (list (first $) $key)) (include "lull.expand" (list (first $) $value)) -}}
{{- end -}}
{{- toJson $strings -}}
{{- end -}}

{{/* A selector cannot change. This one equals Reloader's, so that its release can be upgraded in place. */}}
{{- define "lull.selector" -}}
{{- $more := include "lull.strings" (list . (include "lull.values" . | fromJson).reloader.matchLabels) | fromJson -}}
{{- merge $more (dict "app" (include "lull.fullname" .) "release" .Release.Name) | toYaml -}}
{{- end -}}

{{/* Takes the root and further labels. They win, since Prometheus often picks monitors by `release`. */}}
{{- define "lull.labels" -}}
{{- $root := first . -}}
{{- $standard := dict
  "app.kubernetes.io/name" (include "lull.name" $root)
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (include "lull.chart" $root) -}}
{{- merge (include "lull.strings" . | fromJson) (include "lull.selector" $root | fromYaml) $standard | toYaml -}}
{{- end -}}

{{/* The namespace that a value names, which may be a template, or else lull's own. Takes the root and the value. */}}
{{- define "lull.namespace" -}}
{{- $named := include "lull.expand" (list (first .) (include "lull.option" (last .))) | trim -}}
{{- $named | default (include "lull.values" (first .) | fromJson).namespace -}}
{{- end -}}

{{/* Takes the root and a map, whose `name`, `namespace`, `labels` and `annotations` are used if present. */}}
{{- define "lull.metadata" -}}
{{- $root := first . -}}
{{- $own := last . -}}
metadata:
  name: {{ include "lull.text" $own.name | default (include "lull.fullname" $root) | quote }}
  {{- if not $own.clusterWide }}
  namespace: {{ include "lull.namespace" (list $root $own.namespace) | quote }}
  {{- end }}
  labels:
    {{- include "lull.labels" (list $root $own.labels) | nindent 4 }}
  {{- with $own.annotations }}
  annotations:
    {{- include "lull.strings" (list $root .) | fromJson | toYaml | nindent 4 }}
  {{- end }}
{{- end -}}

{{/*
Non-empty if the cluster is known to lack an API. Takes the root and the API.
Only a list of APIs that came from a cluster names kinds; under plain `helm template` nothing is known.
*/}}
{{- define "lull.lacks" -}}
{{- $apis := (first .).Capabilities.APIVersions -}}
{{- if and ($apis.Has "apps/v1/Deployment") (not ($apis.Has (last .))) }}true{{ end -}}
{{- end -}}
