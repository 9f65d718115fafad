# The first rule that matches decides. Only what tests ask about is logged, since logging costs CPU.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  # The marker that tells the harness that the log has caught up.
  - level: Metadata
    users: [admin]
    nonResourceURLs: [/livez/ping]
  # What lull sends to workloads and pods.
  - level: Request
    userGroups: ["system:serviceaccounts"]
    verbs: [create, update, patch, delete]
    resources:
      - {group: "", resources: [pods, pods/*]}
      - {group: apps}
      - {group: batch}
      - {group: argoproj.io}
      - {group: apps.openshift.io}
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
  # Helm's release records carry their status as a label.
  - level: Request
    users: [deployer]
    verbs: [create, update]
    resources:
      - {group: "", resources: [secrets, configmaps]}
  - level: Metadata
    users: [admin, deployer]
    verbs: [create, update, patch, delete]
  - level: None
