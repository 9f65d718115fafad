{{/*
The parts of the pod for which this chart's defaults differ from those of Reloader's. Helm merges a default with the
user's value, and the API server refuses some of the results. In each such case the default gives way.
Each template takes the output of "lull.values".
*/}}

{{/* The container's resources, as JSON. A default request above the user's limit is left out, and so equals the limit. */}}
{{- define "lull.resources" -}}
{{- $resources := .reloader.deployment.resources -}}
{{- $requests := $resources.requests | default dict -}}
{{- $limits := $resources.limits | default dict -}}
{{- range $name, $default := dict "cpu" "10m" "memory" "64Mi" -}}
{{- if and (hasKey $limits $name) (eq (get $requests $name | toString) $default) -}}
{{- if lt (get $limits $name | include "lull.quantity" | float64) (include "lull.quantity" $default | float64) -}}
{{- $_ := unset $requests $name -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $resources -}}
{{- end -}}

{{/* A Kubernetes quantity, such as 50Mi, 5m or 5e7, as a plain number. */}}
{{- define "lull.quantity" -}}
{{- $units := dict "n" 1e-9 "u" 1e-6 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18 -}}
{{- $size := 1.0 -}}
{{- range list "Ki" "Mi" "Gi" "Ti" "Pi" "Ei" }}{{ $size = mulf $size 1024 }}{{ $_ := set $units . $size }}{{ end -}}
{{- $text := include "lull.text" . | trim -}}
{{- $unit := regexFind "[a-zA-Z]*$" $text -}}
{{- mulf (trimSuffix $unit $text | float64) (get $units $unit | default 1) -}}
{{- end -}}

{{/* The container's security context, as JSON. */}}
{{- define "lull.containerSecurityContext" -}}
{{- $context := .reloader.deployment.containerSecurityContext -}}
{{- /* Kubernetes refuses `allowPrivilegeEscalation: false` beside either of these. */ -}}
{{- $added := ($context.capabilities | default dict).add | default list -}}
{{- if and (or $context.privileged (has "CAP_SYS_ADMIN" $added)) (not $context.allowPrivilegeEscalation) -}}
{{- $_ := unset $context "allowPrivilegeEscalation" -}}
{{- end -}}
{{- if .reloader.readOnlyRootFileSystem }}{{ $_ := set $context "readOnlyRootFilesystem" true }}{{ end -}}
{{- toJson $context -}}
{{- end -}}

{{/*
The pod's volumes, as JSON. With `readOnlyRootFileSystem`, Reloader's chart adds one named tmp-volume, which the
user's own mounts may name. lull writes no file, so it has that volume only then.
*/}}
{{- define "lull.volumes" -}}
{{- $d := .reloader.deployment -}}
{{- $volumes := $d.volumes | default list -}}
{{- $missing := false -}}
{{- range $d.volumeMounts }}{{ if eq (toString .name) "tmp-volume" }}{{ $missing = true }}{{ end }}{{ end -}}
{{- range $volumes }}{{ if eq (toString .name) "tmp-volume" }}{{ $missing = false }}{{ end }}{{ end -}}
{{- if and $missing .reloader.readOnlyRootFileSystem -}}
{{- $volumes = append $volumes (dict "name" "tmp-volume" "emptyDir" dict) -}}
{{- end -}}
{{- toJson $volumes -}}
{{- end -}}
