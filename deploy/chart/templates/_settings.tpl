{{/* How values reach the process: its arguments and its environment. */}}

{{/* The arguments, as a YAML list. */}}
{{- define "lull.args" -}}
{{- $v := include "lull.values" . | fromJson -}}
{{- $r := $v.reloader -}}
{{- /* Always given: without the permission, lull must not look for DeploymentConfigs. */ -}}
{{- $flags := dict "deployment-configs" $r.isOpenshift -}}

{{- if not (or $v.configStatus.enabled $v.dryRun) }}{{ $_ := set $flags "config-status" false }}{{ end -}}
{{- range list "maxConcurrent" "loopLimit" }}{{ $_ := set $flags (kebabcase .) (get $v .) }}{{ end -}}
{{- range list "debounce" "debounceMax" "settle" "maxHold" "outageGrace" "progressDeadline" "soak" "holdNotice" "loopWindow" "loopDelay" -}}
{{- $duration := get $v . | include "lull.text" | trim -}}
{{- if not (regexMatch `^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))*)$` $duration) -}}
{{- printf "%s is %q, which is not a duration: write a number and a unit (ms, s, m or h), as in 90s or 1h30m" . $duration | fail -}}
{{- end -}}
{{- $_ := set $flags (kebabcase .) $duration -}}
{{- end -}}

{{- range $flag, $on := dict
  "auto-reload-all" $r.autoReloadAll
  "dry-run" $v.dryRun
  "enable-csi-integration" $r.enableCSIIntegration
  "enable-ha" $v.ha
  "in-place-exec" $v.inPlace.exec
  "in-place-http" $v.inPlace.http
  "is-Argo-Rollouts" $r.isArgoRollouts
  "reload-on-create" $r.reloadOnCreate
  "reload-on-delete" $r.reloadOnDelete
  "staged" $v.staged
  "sync-after-restart" $r.syncAfterRestart -}}
{{- if $on }}{{ $_ := set $flags $flag true }}{{ end -}}
{{- end -}}

{{- range $key, $flag := dict
  "auto" "auto-annotation"
  "configmap" "configmap-annotation"
  "configmap_auto" "configmap-auto-annotation"
  "ignore" "ignore-annotation"
  "match" "search-match-annotation"
  "pausePeriod" "pause-deployment-annotation"
  "pauseTime" "pause-deployment-time-annotation"
  "search" "auto-search-annotation"
  "secret" "secret-annotation"
  "secret_auto" "secret-auto-annotation" -}}
{{- $_ := set $flags $flag (get $r.custom_annotations $key) -}}
{{- end -}}

{{- $_ := set $flags "log-format" $r.logFormat -}}
{{- $_ = set $flags "log-level" $r.logLevel -}}
{{- if ne (toString $r.reloadStrategy) "default" }}{{ $_ = set $flags "reload-strategy" $r.reloadStrategy }}{{ end -}}
{{- $_ = set $flags "resources-to-ignore" (list (ternary "configmaps" "" $r.ignoreConfigMaps) (ternary "secrets" "" $r.ignoreSecrets) | compact | join ",") -}}
{{- $_ = set $flags "ignored-workload-types" (list (ternary "jobs" "" $r.ignoreJobs) (ternary "cronjobs" "" $r.ignoreCronJobs) | compact | join ",") -}}
{{- $_ = set $flags "resource-label-selector" (join "," $r.resourceLabelSelector) -}}
{{- $kinds := include "lull.kinds" . | fromJson -}}
{{- $_ = set $flags "operators" (join "," $kinds.operators) -}}
{{- with $kinds.custom }}{{ $_ = set $flags "custom-kinds" (toJson .) }}{{ end -}}
{{- if $v.scope -}}
{{- $_ = set $flags "namespaces" (join "," $v.scope) -}}
{{- $_ = set $flags "owner-namespaces" (join "," $v.ownerNamespaces) -}}
{{- else -}}
{{- $_ = set $flags "namespaces-to-ignore" (join "," $r.ignoreNamespaces) -}}
{{- $_ = set $flags "namespace-selector" (join "," $r.namespaceSelector) -}}
{{- end -}}

{{- $args := list -}}
{{- range $flag, $value := $flags -}}
{{- with include "lull.text" $value | trim }}{{ $args = append $args (printf "--%s=%s" $flag .) }}{{ end -}}
{{- end -}}
{{- range $v.extraArgs | default list }}{{ $args = append $args (include "lull.text" .) }}{{ end -}}
{{- toYaml $args -}}
{{- end -}}

{{/* A variable's value as text. An empty list or map leaves the variable out; false and 0 are values. */}}
{{- define "lull.variable" -}}
{{- if or . (not (has (kindOf .) (list "map" "slice"))) }}{{ include "lull.text" . }}{{ end -}}
{{- end -}}

{{/*
The name of the chart's Secret. Reloader's chart makes none unless `env.secret` is set, so without that value, a
Secret of this name under `env.existing` is the user's own.
*/}}
{{- define "lull.secretName" -}}
{{- $env := (include "lull.values" . | fromJson).reloader.deployment.env -}}
{{- $fullname := include "lull.fullname" . -}}
{{- $fullname }}{{ if and (hasKey $env.existing $fullname) (not $env.secret) }}-env{{ end -}}
{{- end -}}

{{/* The variables that the chart's Secret holds, as JSON. A URL is a credential wherever the values put it. */}}
{{- define "lull.secretEnv" -}}
{{- $r := (include "lull.values" . | fromJson).reloader -}}
{{- $env := $r.deployment.env -}}
{{- $secret := dict -}}
{{- range list (pick $env.open "ALERT_WEBHOOK_URL" "ALERT_WEBHOOK_PROXY" "LULL_WEBHOOK_URL") $env.secret (dict "LULL_WEBHOOK_URL" $r.webhookUrl) -}}
{{- range $name, $value := . -}}
{{- with include "lull.variable" $value }}{{ $_ := set $secret $name . }}{{ end -}}
{{- end -}}
{{- end -}}
{{- toJson $secret -}}
{{- end -}}

{{/* The environment, as a YAML list. Each name appears once, since server-side apply refuses repeats. */}}
{{- define "lull.env" -}}
{{- $r := (include "lull.values" . | fromJson).reloader -}}
{{- $fullname := include "lull.fullname" . -}}
{{- $env := dict -}}
{{- range $name, $value := $r.deployment.env.open -}}
{{- with include "lull.variable" $value }}{{ $_ := set $env $name (dict "value" .) }}{{ end -}}
{{- end -}}
{{- $secretName := include "lull.secretName" . -}}
{{- range include "lull.secretEnv" . | fromJson | keys -}}
{{- $_ := set $env . (dict "valueFrom" (dict "secretKeyRef" (dict "name" $secretName "key" .))) -}}
{{- end -}}
{{- range $secret, $keys := $r.deployment.env.existing -}}
{{- range $name, $key := $keys | default dict -}}
{{- $_ := set $env $name (dict "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" (include "lull.text" $key)))) -}}
{{- end -}}
{{- end -}}
{{- range $name, $path := merge (dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace") $r.deployment.env.field -}}
{{- if $path }}{{ $_ := set $env $name (dict "valueFrom" (dict "fieldRef" (dict "fieldPath" $path))) }}{{ end -}}
{{- end -}}
{{- if $r.enableMetricsByNamespace }}{{ $_ := set $env "METRICS_COUNT_BY_NAMESPACE" (dict "value" "enabled") }}{{ end -}}
{{- $_ := set $env "LULL_INSTANCE" (dict "value" $fullname) -}}

{{- $list := list -}}
{{- range $name, $source := $env }}{{ $list = append $list (set $source "name" $name) }}{{ end -}}
{{- toYaml $list -}}
{{- end -}}
