{{/* Turns files/rights.yaml, which explains its own fields, into the rules of a role. */}}

{{/* The facts that a right can depend on, as a JSON map to booleans. Takes the output of "lull.values". */}}
{{- define "lull.rules.facts" -}}
{{- $r := .reloader -}}
{{- dict
  "clusterWide" (empty .scope)
  "configmaps" (not $r.ignoreConfigMaps)
  "configstatuses" .configStatus.enabled
  "inPlaceExec" .inPlace.exec
  "inPlaceHttp" .inPlace.http
  "secrets" (not $r.ignoreSecrets)
  "secretproviderclasses" $r.enableCSIIntegration
  "jobs" (not $r.ignoreJobs)
  "cronjobs" (not $r.ignoreCronJobs)
  "rollouts" $r.isArgoRollouts
  "deploymentconfigs" $r.isOpenshift
  | toJson -}}
{{- end -}}

{{/* The rules for one place, as YAML. Takes the root, the place, and the namespaces that {namespace} stands for. */}}
{{- define "lull.rules" -}}
{{- $root := first . -}}
{{- $place := index . 1 -}}
{{- $v := include "lull.values" $root | fromJson -}}
{{- $facts := include "lull.rules.facts" $v | fromJson -}}
{{- $fillings := dict "{instance}" (list (include "lull.fullname" $root)) "{namespace}" (last .) "{shard}" (until 128) -}}
{{- $kinds := include "lull.kinds" $root | fromJson -}}
{{- $rights := list -}}
{{- range $right := $root.Files.Get "files/rights.yaml" | fromYamlArray -}}
{{- if not $right.each }}{{ $rights = append $rights $right }}{{ end -}}
{{- range $kinds.all -}}
{{- if has $right.each (list "customKind" .way) -}}
{{- $rights = append $rights (merge (dict "group" .group "resources" (list (quote .resource))) $right) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- range $right := $rights -}}
{{- $verbs := concat ($right.verbs | default list) (ternary list ($right.writes | default list) $v.dryRun) -}}
{{- $applies := and $verbs (has $place ($right.in | default (list "watched"))) -}}
{{- range $right.when }}{{ $applies = and $applies (get $facts .) }}{{ end -}}
{{- range $right.unless }}{{ $applies = and $applies (not (get $facts .)) }}{{ end -}}
{{- if $applies }}
# {{ print (ternary "" "Optional. " (empty $right.optional)) $right.why | wrapWith 112 "\n# " }}
- apiGroups: [{{ $right.group | default `""` }}]
  resources: [{{ join ", " $right.resources }}]
  verbs: [{{ join ", " $verbs }}]
  {{- with $right.names }}
  resourceNames:
    {{- range include "lull.rules.names" (list . $fillings) | fromJsonArray }}
    - {{ quote . }}
    {{- end }}
  {{- end }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Names with their placeholders filled in, as JSON. Takes the names, and a map from each placeholder to its values. */}}
{{- define "lull.rules.names" -}}
{{- $names := first . -}}
{{- range $placeholder, $values := last . -}}
{{- $filled := list -}}
{{- range $name := $names -}}
{{- range ternary $values (list "") (contains $placeholder $name) -}}
{{- $filled = append $filled (replace $placeholder (toString .) $name) -}}
{{- end -}}
{{- end -}}
{{- $names = $filled -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}
