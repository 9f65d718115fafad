{{/*
The image, as JSON: `reference`, and `ignored`, the values that describe Reloader's image.
A Reloader values file may pin only a tag or a digest, so each is judged on its own.
*/}}
{{- define "lull.image" -}}
{{- $v := include "lull.values" . | fromJson -}}
{{- $image := dict -}}
{{- range list "repository" "name" "tag" "digest" }}{{ $_ := set $image . (get $v.image . | include "lull.text" | trim) }}{{ end -}}

{{- $reloaders := "(?i)reloader[^/]*$" -}}
{{- $theirRepository := regexMatch $reloaders $image.repository -}}
{{- $theirName := regexMatch $reloaders $image.name -}}
{{- /* Reloader's versions are v0.0.N and v1.N.N. lull's tags have no "v". */ -}}
{{- $theirTag := or $theirRepository (and $theirName (not $image.repository)) (regexMatch "^(ubi-)?v(0\\.0|1\\.[0-9]+)\\.[0-9]+" $image.tag) -}}
{{- $theirDigest := or $theirTag (not (or $image.repository $image.name)) -}}

{{- if and (not $theirTag) (kindIs "float64" $v.image.tag) (contains "." $image.tag) -}}
{{- printf "image.tag is the number %s, and YAML reads 1.10 as 1.1: put the tag in quotes" $image.tag | fail -}}
{{- end -}}

{{- $ignored := list -}}
{{- range $key, $theirs := dict "repository" $theirRepository "name" $theirName "tag" $theirTag "digest" $theirDigest -}}
{{- if and $theirs (get $image $key) -}}
{{- $ignored = append $ignored (print "image." $key) -}}
{{- $_ := set $image $key "" -}}
{{- end -}}
{{- end -}}
{{- /* Where older versions of Reloader's chart kept the image. */ -}}
{{- if $v.reloader.deployment.image }}{{ $ignored = append $ignored "reloader.deployment.image" }}{{ end -}}

{{- $reference := $image.repository | default (index .Chart.Annotations "lull.dev/image") -}}
{{- if not (regexMatch "[:@][^/]*$" $reference) -}}
{{- with $v.global.imageRegistry -}}
{{- $path := regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $reference "" -}}
{{- $reference = printf "%s/%s" (trimSuffix "/" .) ($image.name | default $path) -}}
{{- end -}}
{{- $reference = $image.digest | empty | ternary (printf "%s:%s" $reference ($image.tag | default .Chart.AppVersion)) (printf "%s@%s" $reference $image.digest) -}}
{{- end -}}
{{- dict "reference" $reference "ignored" $ignored | toJson -}}
{{- end -}}
