{{/* Reads the values once, so that no other template has to mind how they were spelt. */}}

{{/* A scalar as text. Helm reads numbers as floats and would print 1000000 as 1e+06. */}}
{{- define "lull.text" -}}
{{- if kindIs "invalid" . -}}
{{- else if and (kindIs "float64" .) (eq (floor .) .) -}}{{ printf "%.0f" . }}
{{- else -}}{{ toString . }}
{{- end -}}
{{- end -}}

{{/* A name as text, or nothing if the value is empty in any way, as false and [] are. */}}
{{- define "lull.option" -}}
{{- with . }}{{ include "lull.text" . | trim }}{{ end -}}
{{- end -}}

{{/*
Text with its templates expanded. Takes the root and the text.
The text may call the named templates of Reloader's chart. Defining those names here would replace Reloader's own
in a parent chart that holds both, so the calls are renamed instead.
*/}}
{{- define "lull.expand" -}}
{{- $text := include "lull.text" (last .) -}}
{{- if contains "{{" $text -}}
{{- $call := `((?:include|template)\s+")reloader-(name|fullname|chart|serviceAccountName)"` -}}
{{- $text = tpl (regexReplaceAll $call $text `${1}lull.${2}"`) (first .) -}}
{{- end -}}
{{- $text -}}
{{- end -}}

{{/*
A YAML list or comma-separated text, as a JSON list without blanks.
Reloader's chart pastes such text between double quotes, so a file written for it has \" for a quote.
*/}}
{{- define "lull.list" -}}
{{- $items := list -}}
{{- range or (kindIs "slice" .) (kindIs "map" .) | ternary . (list (. | default "")) -}}
{{- range include "lull.text" . | replace `\"` `"` | splitList "," }}{{ $items = append $items (trim .) }}{{ end -}}
{{- end -}}
{{- compact $items | toJson -}}
{{- end -}}

{{/*
Turns keys of a map into real booleans, in place. Takes the values, the map, and each key's default.
Reloader's chart reads any text as true. So does this, unless the text plainly says no. The keys whose text says
neither yes nor no are added to the values' `unclear`.
*/}}
{{- define "lull.switches" -}}
{{- $v := first . -}}
{{- $map := index . 1 -}}
{{- range $key, $on := last . -}}
{{- $value := get $map $key -}}
{{- if kindIs "bool" $value }}{{ $on = $value }}
{{- else if $value -}}
{{- $text := include "lull.text" $value | lower -}}
{{- $on = not (has $text (list "false" "no" "n" "off" "0")) -}}
{{- if and $on (not (has $text (list "true" "yes" "y" "on" "1"))) -}}
{{- $_ := set $v "unclear" (append $v.unclear (printf "%s: %s" $key (toJson $value))) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $map $key $on -}}
{{- end -}}
{{- end -}}

{{/* Drops nulls from nested maps, in place. Helm leaves some behind, notably in a subchart. */}}
{{- define "lull.dropNulls" -}}
{{- range $key, $value := . -}}
{{- if kindIs "invalid" $value }}{{ $_ := unset $ $key }}
{{- else if kindIs "map" $value }}{{ include "lull.dropNulls" $value }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/*
Trims the text in a map and turns each empty value into null, in place. Reloader's chart takes false, 0, "", [] and {}
all as "not set". Takes the map, then the keys for which false or 0 means something.
*/}}
{{- define "lull.clearEmpty" -}}
{{- $map := first . -}}
{{- range $key, $value := $map -}}
{{- if kindIs "string" $value }}{{ $value = trim $value }}{{ end -}}
{{- if $value }}{{ $_ := set $map $key $value }}
{{- else if not (and (has $key (rest $)) (has (kindOf $value) (list "bool" "float64"))) }}{{ $_ := set $map $key nil }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/*
Takes the quotes off numbers and switches, in place, in a part of the pod that is passed on as it is. The API server
refuses them in quotes. A leading zero stays, since it may mean octal.
*/}}
{{- define "lull.unquote" -}}
{{- $numbers := list "defaultMode" "expirationSeconds" "fsGroup" "maxSkew" "minDomains" "mode" "runAsGroup" "runAsUser" "tolerationSeconds" "weight" -}}
{{- $switches := list "allowPrivilegeEscalation" "optional" "privileged" "readOnly" "readOnlyRootFilesystem" "runAsNonRoot" -}}
{{- $freeText := list "annotations" "labels" "matchLabels" "options" "volumeAttributes" -}}
{{- range $key, $value := . -}}
{{- if has (kindOf $value) (list "map" "slice") -}}
{{- if not (has $key $freeText) }}{{ include "lull.unquote" $value }}{{ end -}}
{{- else if and (has $key $numbers) (regexMatch "^(0|[1-9][0-9]*)$" (toString $value)) -}}
{{- $_ := set $ $key (int64 $value) -}}
{{- else if and (has $key $switches) (has (toString $value | lower) (list "true" "false")) -}}
{{- $_ := set $ $key (eq (toString $value | lower) "true") -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Makes each named key of a map a map, in place. Takes the map, then the keys. */}}
{{- define "lull.sections" -}}
{{- $map := first . -}}
{{- range rest . }}{{ $_ := set $map . (get $map . | default dict) }}{{ end -}}
{{- end -}}

{{/*
A blank `rbac.enabled` or `serviceAccount.create` is off, as in Reloader's chart. The first release of this chart took
it as on, and an upgrade must not delete the roles or the account that lull runs with. So the switch is turned on, in
place, if this release has made them. Takes the root and the values.
*/}}
{{- define "lull.keepWhatWasMade" -}}
{{- $root := first . -}}
{{- $v := last . -}}
{{- $fullname := include "lull.fullname" $root -}}
{{- $live := lookup "apps/v1" "Deployment" $v.namespace $fullname -}}
{{- if and $live (eq (first $live.spec.template.spec.containers).name "lull") -}}
{{- if has "serviceAccount" $v.blank -}}
{{- $account := lookup "v1" "ServiceAccount" $v.namespace $live.spec.template.spec.serviceAccountName -}}
{{- /* A parent chart may have made the account, in the same release. */ -}}
{{- $isOurs := eq (dig "metadata" "labels" "helm.sh/chart" "" $account) (dig "metadata" "labels" "helm.sh/chart" "none" $live) -}}
{{- $_ := set $v.reloader.serviceAccount "create" (and $isOurs (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $account) $root.Release.Name)) -}}
{{- end -}}
{{- /* Whoever makes the roles by hand may have no right to look one up, so the Deployment records that case. */ -}}
{{- if and (has "rbac" $v.blank) (not (dig "metadata" "annotations" "chart/no-roles" "" $live)) -}}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "Role" $v.namespace (print $fullname "-state") -}}
{{- $_ := set $v.reloader.rbac "enabled" (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $role) $root.Release.Name) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/*
The values as JSON, with every section present, empty values as null, switches as booleans and lists as lists.
It adds `namespace`, `scope` (the watched namespaces; empty means all), `ha`, and three lists for the notes: `unclear`
(see "lull.switches"), `blank` (see "lull.keepWhatWasMade") and `misshapen`, the values that were ignored because of their type.
*/}}
{{- define "lull.values" -}}
{{- $v := toJson .Values | fromJson -}}
{{- include "lull.dropNulls" $v -}}
{{- $_ := set $v "unclear" list -}}
{{- include "lull.sections" (list $v "configStatus" "global" "image" "inPlace" "prometheusRule" "reloader") -}}
{{- $r := $v.reloader -}}
{{- /* Helm removes a key that is set to null, so a section without its switch had that left blank. */ -}}
{{- $_ = set $v "blank" list -}}
{{- range $section, $key := dict "rbac" "enabled" "serviceAccount" "create" -}}
{{- if and (hasKey $r $section) (eq (get (get $r $section | default dict) $key | toString | trim) "") -}}
{{- $_ = set $v "blank" (append $v.blank $section) -}}
{{- end -}}
{{- end -}}
{{- $rbacByDefault := not (hasKey $r "rbac") -}}
{{- $accountByDefault := not (hasKey $r "serviceAccount") -}}
{{- include "lull.clearEmpty" (list $r "watchGlobally") -}}
{{- include "lull.sections" (list $r "custom_annotations" "deployment" "netpol" "podDisruptionBudget" "podMonitor" "rbac" "service" "serviceAccount" "serviceMonitor" "verticalPodAutoscaler") -}}
{{- $d := $r.deployment -}}
{{- include "lull.clearEmpty" (list $d "automountServiceAccountToken" "hostUsers" "replicas" "revisionHistoryLimit") -}}
{{- include "lull.sections" (list $d "containerSecurityContext" "env" "labels" "livenessProbe" "pod" "readinessProbe" "resources") -}}
{{- range list $v.global $v.image $r.custom_annotations $r.netpol $r.podDisruptionBudget $r.podMonitor $r.rbac $r.service $r.serviceAccount $r.serviceMonitor $r.verticalPodAutoscaler $d.livenessProbe $d.pod $d.readinessProbe -}}
{{- include "lull.clearEmpty" (list . "automountServiceAccountToken" "create" "enabled" "honorLabels") -}}
{{- end -}}
{{- include "lull.unquote" (pick $d "affinity" "containerSecurityContext" "securityContext" "tolerations" "topologySpreadConstraints" "volumeMounts" "volumes") -}}

{{- /* Reloader's chart installs with these shapes, to no effect: a list of variables gives ones named 0, 1 and so on. */ -}}
{{- $misshapen := list -}}
{{- range $key := list "existing" "field" "open" "secret" -}}
{{- $variables := get $d.env $key | default dict -}}
{{- if not (kindIs "map" $variables) -}}
{{- $misshapen = append $misshapen (printf "reloader.deployment.env.%s, which must be a map, as in {NAME: value}" $key) -}}
{{- $variables = dict -}}
{{- end -}}
{{- $_ = set $d.env $key $variables -}}
{{- end -}}
{{- range $secret, $keys := $d.env.existing -}}
{{- if and $keys (not (kindIs "map" $keys)) -}}
{{- $misshapen = append $misshapen (printf "reloader.deployment.env.existing.%s, which must be a map, as in {NAME: key}" $secret) -}}
{{- $_ = set $d.env.existing $secret dict -}}
{{- end -}}
{{- end -}}
{{- if has (kindOf $r.ignoreNamespaces) (list "bool" "map") -}}
{{- $misshapen = append $misshapen "reloader.ignoreNamespaces, which must be names separated by commas" -}}
{{- $_ = unset $r "ignoreNamespaces" -}}
{{- end -}}
{{- if not (kindIs "bool" $d.hostUsers) -}}
{{- if $d.hostUsers }}{{ $misshapen = append $misshapen "reloader.deployment.hostUsers, which must be true or false without quotes" }}{{ end -}}
{{- $_ = unset $d "hostUsers" -}}
{{- end -}}
{{- $_ = set $v "misshapen" $misshapen -}}

{{- $replicas := get $d "replicas" | include "lull.text" | default "1" | atoi -}}
{{- $_ = set $d "replicas" $replicas -}}

{{- include "lull.switches" (list $v $v (dict "dryRun" false "staged" false)) -}}
{{- $switches := dict "watchGlobally" true -}}
{{- range list "autoReloadAll" "enableCSIIntegration" "enableHA" "enableMetricsByNamespace" "enablePProf" "ignoreConfigMaps" "ignoreCronJobs" "ignoreJobs" "ignoreSecrets" "isArgoRollouts" "isOpenshift" "readOnlyRootFileSystem" "reloadOnCreate" "reloadOnDelete" "syncAfterRestart" -}}
{{- $_ = set $switches . false -}}
{{- end -}}
{{- include "lull.switches" (list $v $r $switches) -}}
{{- range list $v.prometheusRule $r.netpol $r.verticalPodAutoscaler -}}
{{- include "lull.switches" (list $v . (dict "enabled" false)) -}}
{{- end -}}
{{- range list $r.podMonitor $r.serviceMonitor -}}
{{- include "lull.switches" (list $v . (dict "enabled" false "honorLabels" true)) -}}
{{- end -}}
{{- include "lull.switches" (list $v $r.rbac (dict "enabled" $rbacByDefault)) -}}
{{- include "lull.switches" (list $v $r.serviceAccount (dict "create" $accountByDefault)) -}}
{{- include "lull.switches" (list $v $r.podDisruptionBudget (dict "enabled" (gt $replicas 1))) -}}
{{- range list $d $r.serviceAccount -}}
{{- if kindIs "invalid" .automountServiceAccountToken }}{{ $_ = unset . "automountServiceAccountToken" }}
{{- else }}{{ include "lull.switches" (list $v . (dict "automountServiceAccountToken" false)) }}
{{- end -}}
{{- end -}}

{{- $_ = set $v "ownerNamespaces" (include "lull.list" $v.ownerNamespaces | fromJsonArray | uniq | sortAlpha) -}}
{{- range list "namespaces" "ignoreNamespaces" "namespaceSelector" "resourceLabelSelector" -}}
{{- $_ = set $r . (get $r . | include "lull.list" | fromJsonArray) -}}
{{- end -}}

{{- $_ = set $v "namespace" (include "lull.option" $v.namespace | default .Release.Namespace) -}}
{{- if and $v.blank .Release.IsUpgrade }}{{ include "lull.keepWhatWasMade" (list . $v) }}{{ end -}}
{{- $_ = set $v "scope" list -}}
{{- if or $r.namespaces (not $r.watchGlobally) -}}
{{- $_ = set $v "scope" (append $r.namespaces $v.namespace | uniq | sortAlpha) -}}
{{- end -}}
{{- /* An upgrade with --reuse-values takes no default from values.yaml. Whoever may make only Roles can make no CRD. */ -}}
{{- $status := $v.configStatus -}}
{{- include "lull.switches" (list $v $status (dict "enabled" true "crd" (and $r.rbac.enabled (empty $v.scope)))) -}}
{{- $_ = set $status "enabled" (and $status.enabled (not $v.dryRun)) -}}
{{- $_ = set $status "readers" (dig "readers" "system:authenticated" $status | include "lull.list" | fromJsonArray) -}}
{{- include "lull.switches" (list $v $v.inPlace (dict "http" false "exec" false "admissionPolicy" true)) -}}
{{- /* Two replicas without an election would both write the ledger and both restart. */ -}}
{{- $_ = set $v "ha" (or $r.enableHA (gt $replicas 1)) -}}

{{- if and $r.ignoreSecrets $r.ignoreConfigMaps -}}
{{- fail "reloader.ignoreSecrets and reloader.ignoreConfigMaps are both true, which leaves nothing to watch: set one of them to false" -}}
{{- end -}}
{{- toJson $v -}}
{{- end -}}
