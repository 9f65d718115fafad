{{/*
The values `operators` and `customKinds`, checked as lull checks its flags, so that a mistake fails the install and not
the pod. Takes the root. Gives JSON with `operators`, `custom`, and in `all` each kind's group, resource and way.
*/}}
{{- define "lull.kinds" -}}
{{- $known := .Files.Get "files/operators.yaml" | fromYaml -}}
{{- $operators := include "lull.list" .Values.operators | lower | fromJsonArray | uniq | sortAlpha -}}
{{- $custom := .Values.customKinds | default list -}}
{{- if gt (len $custom) 59 }}{{ fail "customKinds has more than 59 entries: split them between several releases" }}{{ end -}}
{{- $all := list -}}
{{- $seen := dict -}}
{{- range $index, $entry := $custom -}}
{{- $place := printf "customKinds[%d]" $index -}}
{{- $kind := include "lull.kinds.entry" (list $place $entry) | fromJson -}}
{{- range list $kind.kind $kind.resource -}}
{{- if hasKey $seen (print $kind.group "/" .) }}{{ printf "%s: %s is listed twice: keep one entry" $place $kind.kind | fail }}{{ end -}}
{{- $_ := set $seen (print $kind.group "/" .) true -}}
{{- end -}}
{{- $all = append $all $kind -}}
{{- end -}}
{{- range $name := $operators -}}
{{- if not (hasKey $known $name) -}}
{{- printf "operators has %q, which is not known: write any of %s, or use customKinds" $name (keys $known | sortAlpha | join ", ") | fail -}}
{{- end -}}
{{- range get $known $name -}}
{{- $kind := include "lull.kinds.entry" (list $name .) | fromJson -}}
{{- /* An entry of customKinds for the same kind replaces the operator's. */ -}}
{{- if not (hasKey $seen (print $kind.group "/" $kind.kind)) }}{{ $all = append $all $kind }}{{ end -}}
{{- end -}}
{{- end -}}
{{- dict "operators" $operators "custom" $custom "all" $all | toJson -}}
{{- end -}}

{{/* One entry's group, kind, resource and way, as JSON. Takes its place, for messages, and the entry. */}}
{{- define "lull.kinds.entry" -}}
{{- $place := first . -}}
{{- $entry := last . -}}
{{- if not (kindIs "map" $entry) -}}
{{- printf "%s is %s: write a map, such as {apiVersion: example.com/v1, kind: Queue, resource: queues, restart: evict}" $place (toJson $entry) | fail -}}
{{- end -}}
{{- range omit $entry "apiVersion" "kind" "resource" "restart" | keys | sortAlpha -}}
{{- printf "%s has %q, which is not a field: write apiVersion, kind, resource and restart" $place . | fail -}}
{{- end -}}

{{- $kind := dict -}}
{{- range $field, $form := dict
  "apiVersion" (list `^[-a-z0-9]+(\.[-a-z0-9]+)+/[-a-z0-9]+$` "a custom resource's group and version, such as example.com/v1")
  "kind" (list `^[A-Z][A-Za-z0-9]*$` "it as in a manifest, such as Queue")
  "resource" (list `^[a-z][-a-z0-9]*$` "the plural in lower case, such as queues") -}}
{{- $text := get $entry $field | include "lull.text" | trim -}}
{{- if not (and (get $entry $field | kindIs "string") (regexMatch (first $form) $text)) -}}
{{- printf "%s.%s is %s: write %s" $place $field (empty $text | ternary "missing" (quote $text)) (last $form) | fail -}}
{{- end -}}
{{- $_ := set $kind $field $text -}}
{{- end -}}
{{- $_ := set $kind "group" (splitList "/" $kind.apiVersion | first) -}}
{{- with get (dict "argoproj.io/Rollout" "isArgoRollouts" "apps.openshift.io/DeploymentConfig" "isOpenshift") (print $kind.group "/" $kind.kind) -}}
{{- printf "%s: %s is built in: remove the entry, and set reloader.%s to true" $place $kind.kind . | fail -}}
{{- end -}}

{{- $name := `[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?` -}}
{{- $key := print `([-a-z0-9.]{1,253}/)?` $name -}}
{{- $forms := dict "annotateOwner" $key "annotatePod" (print $key `\s*=.*`) "labelPod" (print $key `\s*=\s*(` $name `)?`) -}}
{{- $restart := $entry.restart -}}
{{- if kindIs "string" $restart -}}
{{- if has (trim $restart) (list "evict" "report") }}{{ $_ = set $kind "way" (trim $restart) }}{{ end -}}
{{- else if kindIs "map" $restart -}}
{{- range $way, $mark := $restart -}}
{{- if and (eq (len $restart) 1) (hasKey $forms $way) (kindIs "string" $mark) -}}
{{- if regexMatch (print "^" (get $forms $way) "$") (trim $mark) }}{{ $_ = set $kind "way" $way }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if not $kind.way -}}
{{- $ways := "evict, report, {annotateOwner: KEY}, {annotatePod: KEY=VALUE} or {labelPod: KEY=VALUE}, with a KEY such as example.com/restart" -}}
{{- printf "%s.restart is %s: write %s" $place (empty $restart | ternary "missing" (toJson $restart)) $ways | fail -}}
{{- end -}}
{{- toJson $kind -}}
{{- end -}}
