{{/*
For the notes, when the user makes the roles: the rights of files/rights.yaml, less what the roles of Reloader's chart grant.
*/}}

{{/*
What Reloader's chart 2.2.16 grants in the watched namespaces, as a JSON map from "group/resource" to verbs.
Takes the output of "lull.values". Kinds that are turned off need no condition here, as lull has no rule for them.
*/}}
{{- define "lull.rights.ofReloader" -}}
{{- $r := .reloader -}}
{{- $rights := dict "/events" (list "create" "patch") "batch/cronjobs" (list "get" "list") -}}
{{- $reads := list "get" "list" "watch" -}}
{{- if not $r.ignoreConfigMaps }}{{ $_ := set $rights "/configmaps" $reads }}{{ end -}}
{{- if not $r.ignoreSecrets }}{{ $_ := set $rights "/secrets" $reads }}{{ end -}}
{{- range list "secretproviderclasses" "secretproviderclasspodstatuses" -}}
{{- $_ := set $rights (print "secrets-store.csi.x-k8s.io/" .) $reads -}}
{{- end -}}
{{- range list "apps/deployments" "apps/statefulsets" "apps/daemonsets" "argoproj.io/rollouts" "apps.openshift.io/deploymentconfigs" -}}
{{- $_ := set $rights . (list "get" "list" "update" "patch") -}}
{{- end -}}
{{- /* Only its ClusterRole follows ignoreJobs. */ -}}
{{- if or .scope (not $r.ignoreJobs) }}{{ $_ := set $rights "batch/jobs" (list "get" "list" "create" "delete") }}{{ end -}}
{{- if and $r.namespaceSelector (not .scope) }}{{ $_ := set $rights "/namespaces" $reads }}{{ end -}}
{{- if $r.enableHA }}{{ $_ := set $rights "coordination.k8s.io/leases" (list "get" "create" "update") }}{{ end -}}
{{- toJson $rights -}}
{{- end -}}

{{/* Takes rules as YAML and a map of granted rights. Prints what is not granted, one rule on a line. */}}
{{- define "lull.rights.beyond" -}}
{{- $granted := last . -}}
{{- range $rule := first . | fromYamlArray -}}
{{- $group := first $rule.apiGroups -}}
{{- $resourcesByVerbs := dict -}}
{{- range $resource := $rule.resources -}}
{{- $verbs := $rule.verbs -}}
{{- range get $granted (print $group "/" $resource) | default list }}{{ $verbs = without $verbs . }}{{ end -}}
{{- with join ", " $verbs -}}
{{- $_ := set $resourcesByVerbs . (append (get $resourcesByVerbs . | default list) $resource) -}}
{{- end -}}
{{- end -}}
{{- range $verbs, $resources := $resourcesByVerbs }}
  - {apiGroups: [{{ $group | default `""` }}], resources: [{{ join ", " $resources }}], verbs: [{{ $verbs }}]
    {{- with $rule.resourceNames }}, resourceNames: {{ toJson . }}{{ end }}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The rules to add, under a heading for each place. Takes the root. */}}
{{- define "lull.rights.further" -}}
{{- $v := include "lull.values" . | fromJson -}}
{{- $granted := include "lull.rights.ofReloader" $v | fromJson -}}
{{- $watched := include "lull.rules" (list . "watched" $v.scope) -}}
{{- if $v.scope }}

In a Role in {{ join ", in " $v.scope }}:
{{- else }}

In a ClusterRole:
{{- end }}
{{- include "lull.rights.beyond" (list $watched $granted) }}

{{- /* Reloader's own namespace is always watched, and it has a Role there for its meta-info ConfigMap. */ -}}
{{- $_ := set $granted "/configmaps" (list "get" "list" "watch" "create" "update") }}

In a Role in {{ $v.namespace }}:
{{- include "lull.rights.beyond" (list (include "lull.rules" (list . "own" list)) $granted) }}

{{- $owners := $v.ownerNamespaces -}}
{{- range $v.scope }}{{ $owners = without $owners . }}{{ end -}}
{{- if and $v.scope $owners }}

In a Role in {{ join ", in " $owners }}:
{{- include "lull.rights.beyond" (list (include "lull.rules" (list . "owner" $owners)) dict) }}
{{- end }}
{{- end -}}
