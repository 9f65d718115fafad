{{- /* RBAC cannot limit what pods/exec runs, so this holds lull's account to its fixed commands. */ -}}
{{- $v := include "lull.values" . | fromJson -}}
{{- if and $v.inPlace.exec $v.inPlace.admissionPolicy (not $v.dryRun) }}
{{- $name := printf "%s-in-%s-exec" (include "lull.fullname" .) $v.namespace }}
{{- $metadata := include "lull.metadata" (list . (dict "name" $name "clusterWide" true)) }}
{{- $account := printf "system:serviceaccount:%s:%s" $v.namespace (include "lull.serviceAccountName" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CONNECT]
        resources: [pods/exec]
  matchConditions:
    - name: is-lull
      expression: {{ printf "request.userInfo.username == %q" $account | quote }}
  validations:
    - expression: "!(has(object.stdin) && object.stdin) && !(has(object.tty) && object.tty)"
      reason: Forbidden
      message: lull may not give a command any input
    - expression: >-
        ['HUP', 'USR1', 'USR2'].exists(signal,
          object.command == ['kill', '-' + signal, '1'] || object.command == ['sh', '-c', 'kill -' + signal + ' 1']) ||
        (size(object.command) > 1 && object.command[0] == 'sha256sum' &&
          size(object.command.filter(word, !word.startsWith('/'))) == 1)
      reason: Forbidden
      message: lull may only run sha256sum on files, and send HUP, USR1 or USR2 to process 1
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
