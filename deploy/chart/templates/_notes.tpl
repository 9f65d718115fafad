{{/* The values that were ignored or may surprise, one line each. */}}
{{- define "lull.notes" -}}
{{- $v := include "lull.values" . | fromJson -}}
{{- $r := $v.reloader -}}
{{- $image := include "lull.image" . | fromJson -}}

{{- with $image.ignored }}
- Ignored, as describing Reloader's image: {{ join ", " . }}. The image is {{ $image.reference }}. To use another, put its whole reference, tag included, in image.repository.
{{- end }}
{{- if not (contains "/" $image.reference) }}
- {{ $image.reference }} is a local name, so the image must be on the nodes already. If you pushed it to a registry, set image.repository.
{{- end }}
{{- if $r.webhookUrl }}
- WARNING: reloader.webhookUrl is set, so lull posts to it and restarts NOTHING.
{{- if not $r.custom_annotations }} Reloader's chart ignores it in a file like yours, with no custom_annotations. To keep your restarts, remove it.{{ end }}
{{- end }}
{{- range $v.unclear }}
- Taken as true, as Reloader's chart takes it: {{ . }}. Write true or false.
{{- end }}
{{- range $section := $v.blank }}
{{- $key := eq $section "rbac" | ternary "enabled" "create" }}
- reloader.{{ $section }}.{{ $key }} is blank. It is taken as {{ get (get $r $section) $key | ternary "true, so that this release keeps what it has made" "false, as in Reloader's chart" }}. Write true or false.
{{- end }}
{{- range $v.misshapen }}
- Ignored: {{ . }}.
{{- end }}
{{- if $v.dryRun }}
- dryRun is on: lull reports what it would do, and restarts nothing.
{{- end }}
{{- if and $v.ha (not $r.enableHA) }}
- Leader election is on, because there is more than one replica.
{{- end }}
{{- if and $v.scope (or $r.ignoreNamespaces $r.namespaceSelector) }}
- reloader.ignoreNamespaces and reloader.namespaceSelector are ignored: they apply only when all namespaces are watched.
{{- end }}
{{- range $r.ignoreNamespaces }}
{{- if not (regexMatch "^[-a-z0-9]+$" .) }}
- {{ quote . }} in reloader.ignoreNamespaces matches nothing: give exact names, separated by commas.
{{- end }}
{{- end }}
{{- if and $v.ownerNamespaces (not $v.scope) }}
- ownerNamespaces is not needed when all namespaces are watched.
{{- end }}
{{- if or $r.enablePProf $r.deployment.gomaxprocsOverride $r.deployment.gomemlimitOverride }}
- enablePProf, gomaxprocsOverride and gomemlimitOverride are ignored: they are for Go programs.
{{- end }}
{{- if and (or $r.podMonitor.enabled $r.serviceMonitor.enabled $v.prometheusRule.enabled) (include "lull.lacks" (list . "monitoring.coreos.com/v1")) }}
- No monitor or PrometheusRule was made: the cluster lacks monitoring.coreos.com/v1. Install the Prometheus Operator, then upgrade this release.
{{- end }}
{{- if and $r.verticalPodAutoscaler.enabled (include "lull.lacks" (list . "autoscaling.k8s.io/v1")) }}
- No VerticalPodAutoscaler was made: the cluster lacks autoscaling.k8s.io/v1.
{{- end }}

{{- /* Reloader's chart lets stray keys pass, so real files have them. Name them rather than refuse. */ -}}
{{- $unknown := list -}}
{{- range $prefix, $keys := dict
  "" (omit $v "blank" "configStatus" "customKinds" "debounce" "debounceMax" "dryRun" "enabled" "extraArgs" "fullnameOverride" "global" "ha" "holdNotice" "image" "inPlace" "kubernetes" "loopDelay" "loopLimit" "loopWindow" "maxConcurrent" "maxHold" "misshapen" "nameOverride" "namespace" "operators" "outageGrace" "ownerNamespaces" "progressDeadline" "prometheusRule" "reloader" "scope" "settle" "soak" "staged" "unclear")
  "configStatus." (omit $v.configStatus "crd" "enabled" "readers")
  "inPlace." (omit $v.inPlace "admissionPolicy" "exec" "http")
  "reloader." (omit $r "autoReloadAll" "custom_annotations" "deployment" "enableCSIIntegration" "enableHA" "enableMetricsByNamespace" "enablePProf" "ignoreConfigMaps" "ignoreCronJobs" "ignoreJobs" "ignoreNamespaces" "ignoreSecrets" "isArgoRollouts" "isOpenshift" "legacy" "logFormat" "logLevel" "matchLabels" "namespaceSelector" "namespaces" "netpol" "podDisruptionBudget" "podMonitor" "pprofAddr" "rbac" "readOnlyRootFileSystem" "reloadOnCreate" "reloadOnDelete" "reloadStrategy" "resourceLabelSelector" "service" "serviceAccount" "serviceMonitor" "syncAfterRestart" "verticalPodAutoscaler" "watchGlobally" "webhookUrl")
  "reloader.custom_annotations." (omit $r.custom_annotations "auto" "configmap" "configmap_auto" "ignore" "match" "pausePeriod" "pauseTime" "search" "secret" "secret_auto")
  "reloader.deployment." (omit $r.deployment "affinity" "annotations" "automountServiceAccountToken" "containerSecurityContext" "dnsConfig" "env" "gomaxprocsOverride" "gomemlimitOverride" "hostUsers" "image" "labels" "livenessProbe" "nodeSelector" "pod" "priorityClassName" "readinessProbe" "replicas" "resources" "revisionHistoryLimit" "runtimeClassName" "schedulerName" "securityContext" "tolerations" "topologySpreadConstraints" "volumeMounts" "volumes")
  "reloader.deployment.env." (omit $r.deployment.env "existing" "field" "open" "secret") -}}
{{- range keys $keys | sortAlpha }}{{ $unknown = append $unknown (print $prefix .) }}{{ end -}}
{{- end -}}
{{- with $unknown }}
- Unknown, so ignored: {{ join ", " . }}. Check spelling and indentation against `helm show values`.
{{- end }}
{{- end -}}
