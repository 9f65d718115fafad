# Made from the chart by deploy/render-manifests. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "lull"
  namespace: "lull"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    release: lull
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configstatuses.lull.dev
  annotations:
    # Other releases may depend on it, so no tool is to delete it with this one.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: lull.dev
  scope: Namespaced
  names:
    kind: ConfigStatus
    listKind: ConfigStatusList
    plural: configstatuses
    singular: configstatus
  versions:
    # There is no status subresource: only lull writes these, and one write then creates a whole one.
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Hold, type: string, jsonPath: .status.hold.name}
        - {name: Since, type: date, jsonPath: '.status.conditions[?(@.type=="Ready")].lastTransitionTime'}
        - {name: Last restart, type: date, jsonPath: .status.lastRestart.at}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: Whether the pods of one workload are on today's ConfigMaps and Secrets. lull writes it.
          type: object
          properties:
            # Unknown fields are kept, so that releases of different versions can share this definition.
            spec:
              description: The workload, which also owns this object.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                kind: {type: string}
                name: {type: string}
                uid: {type: string}
                namespaceId:
                  description: Stands for this namespace in lull's heartbeat.
                  type: integer
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state:
                  description: fresh, unverified, stale, restarting, reloading, stuck or ignored.
                  type: string
                hold:
                  description: What the restart waits for.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                knownFrom:
                  description: A pod that started before this time may have missed a write of which lull has no history.
                  type: string
                conditions:
                  description: Ready, Reconciling and Stalled.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "lull-in-lull-view"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    release: lull
rules:
  # Kubernetes adds this to the roles view, edit and admin.
  - apiGroups: [lull.dev]
    resources: [configstatuses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "lull-in-lull"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    release: lull
rules:
  # Notice changes to ConfigMaps. Values become digests as they arrive.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  # The same for Secrets. Helm's records are among these.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  # Learn who reads which config, read again after a conflict, and restart by patching the template.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  # Optional. After a restart of lull's has run past the progress deadline, Helm 4 would refuse the deploy that
  # repairs it. lull rewords the Progressing condition, so that Helm waits.
  - apiGroups: [apps]
    resources: [deployments/status]
    verbs: [patch]
  # Tell the current revision from older ones during a rollout.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list]
  # Optional. Write a restart's cause on its revision, for `kubectl rollout history`.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [patch]
  # Find stale pods, and follow those that were released from their ReplicaSet.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Release a pod so that its replacement starts first, mark it for its operator, or have its files synced for a
  # reload in place. Remove a surplus released pod, or the stale pod that blocks a StatefulSet's rollout.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
  # Replace pods within their disruption budget, where the template must not change.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # A Job runs again by being deleted and created; a patch gives its fields back to their managers. Helm's hooks are
  # Jobs too.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete, patch]
  # Learn which config a CronJob reads. Its spec is never written.
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch]
  # Optional. List lull's run of a CronJob as active, so that scheduled runs obey its concurrencyPolicy.
  - apiGroups: [batch]
    resources: [cronjobs/status]
    verbs: [patch]
  # Report restarts, holds and failures on the workload.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Optional. Keep a ConfigStatus beside each opted-in workload, for whoever may view its namespace.
  - apiGroups: [lull.dev]
    resources: [configstatuses]
    verbs: [get, list, watch, create, update, delete]
  # Ask a Flux Kustomization whether it is applying.
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get]
  # Ask a Flux HelmRelease whether it is upgrading.
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get]
  # See whether Flux has fetched a revision that it has yet to apply.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, ocirepositories, buckets, helmcharts, externalartifacts]
    verbs: [get]
  # Find the Argo CD Application that owns a workload, and ask whether it is syncing.
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get, list]
  # Read lull.dev/freeze, lull.dev/mode and lull.dev/window, and follow the namespace selector.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "lull-in-lull"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    release: lull
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "lull-in-lull"
subjects:
  - kind: ServiceAccount
    name: "lull"
    namespace: "lull"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "lull-heartbeat"
  namespace: "lull"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    release: lull
rules:
  # A tenant's `lull wait` learns from it whether lull has seen a change yet. It names no namespace or workload.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["lull.heartbeat"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "lull-state"
  namespace: "lull"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    release: lull
rules:
  # Find the ledger's shards and add one. Kubernetes cannot limit these two verbs to several names.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create]
  # Keep the ledger, from which lull knows what changed while it was down.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, update]
    resourceNames:
      - "lull-ledger-0"
      - "lull-ledger-1"
      - "lull-ledger-2"
      - "lull-ledger-3"
      - "lull-ledger-4"
      - "lull-ledger-5"
      - "lull-ledger-6"
      - "lull-ledger-7"
      - "lull-ledger-8"
      - "lull-ledger-9"
      - "lull-ledger-10"
      - "lull-ledger-11"
      - "lull-ledger-12"
      - "lull-ledger-13"
      - "lull-ledger-14"
      - "lull-ledger-15"
      - "lull-ledger-16"
      - "lull-ledger-17"
      - "lull-ledger-18"
      - "lull-ledger-19"
      - "lull-ledger-20"
      - "lull-ledger-21"
      - "lull-ledger-22"
      - "lull-ledger-23"
      - "lull-ledger-24"
      - "lull-ledger-25"
      - "lull-ledger-26"
      - "lull-ledger-27"
      - "lull-ledger-28"
      - "lull-ledger-29"
      - "lull-ledger-30"
      - "lull-ledger-31"
      - "lull-ledger-32"
      - "lull-ledger-33"
      - "lull-ledger-34"
      - "lull-ledger-35"
      - "lull-ledger-36"
      - "lull-ledger-37"
      - "lull-ledger-38"
      - "lull-ledger-39"
      - "lull-ledger-40"
      - "lull-ledger-41"
      - "lull-ledger-42"
      - "lull-ledger-43"
      - "lull-ledger-44"
      - "lull-ledger-45"
      - "lull-ledger-46"
      - "lull-ledger-47"
      - "lull-ledger-48"
      - "lull-ledger-49"
      - "lull-ledger-50"
      - "lull-ledger-51"
      - "lull-ledger-52"
      - "lull-ledger-53"
      - "lull-ledger-54"
      - "lull-ledger-55"
      - "lull-ledger-56"
      - "lull-ledger-57"
      - "lull-ledger-58"
      - "lull-ledger-59"
      - "lull-ledger-60"
      - "lull-ledger-61"
      - "lull-ledger-62"
      - "lull-ledger-63"
      - "lull-ledger-64"
      - "lull-ledger-65"
      - "lull-ledger-66"
      - "lull-ledger-67"
      - "lull-ledger-68"
      - "lull-ledger-69"
      - "lull-ledger-70"
      - "lull-ledger-71"
      - "lull-ledger-72"
      - "lull-ledger-73"
      - "lull-ledger-74"
      - "lull-ledger-75"
      - "lull-ledger-76"
      - "lull-ledger-77"
      - "lull-ledger-78"
      - "lull-ledger-79"
      - "lull-ledger-80"
      - "lull-ledger-81"
      - "lull-ledger-82"
      - "lull-ledger-83"
      - "lull-ledger-84"
      - "lull-ledger-85"
      - "lull-ledger-86"
      - "lull-ledger-87"
      - "lull-ledger-88"
      - "lull-ledger-89"
      - "lull-ledger-90"
      - "lull-ledger-91"
      - "lull-ledger-92"
      - "lull-ledger-93"
      - "lull-ledger-94"
      - "lull-ledger-95"
      - "lull-ledger-96"
      - "lull-ledger-97"
      - "lull-ledger-98"
      - "lull-ledger-99"
      - "lull-ledger-100"
      - "lull-ledger-101"
      - "lull-ledger-102"
      - "lull-ledger-103"
      - "lull-ledger-104"
      - "lull-ledger-105"
      - "lull-ledger-106"
      - "lull-ledger-107"
      - "lull-ledger-108"
      - "lull-ledger-109"
      - "lull-ledger-110"
      - "lull-ledger-111"
      - "lull-ledger-112"
      - "lull-ledger-113"
      - "lull-ledger-114"
      - "lull-ledger-115"
      - "lull-ledger-116"
      - "lull-ledger-117"
      - "lull-ledger-118"
      - "lull-ledger-119"
      - "lull-ledger-120"
      - "lull-ledger-121"
      - "lull-ledger-122"
      - "lull-ledger-123"
      - "lull-ledger-124"
      - "lull-ledger-125"
      - "lull-ledger-126"
      - "lull-ledger-127"
  # Optional. Make the key for the digests, once.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Read that key.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
    resourceNames:
      - "lull-key"
  # Optional. Replace that key if it is damaged.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [update]
    resourceNames:
      - "lull-key"
  # Optional. Make the Lease, once.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Record up to when lull has watched, elect a leader, and read the instance's freeze.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames:
      - "lull"
  # Optional. Tell tenants up to when each ConfigStatus is true.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [patch]
    resourceNames:
      - "lull.heartbeat"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "lull-heartbeat"
  namespace: "lull"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    release: lull
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "lull-heartbeat"
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: "system:authenticated"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "lull-state"
  namespace: "lull"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    release: lull
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "lull-state"
subjects:
  - kind: ServiceAccount
    name: "lull"
    namespace: "lull"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "lull"
  namespace: "lull"
  labels:
    app: lull
    app.kubernetes.io/instance: lull
    app.kubernetes.io/name: lull
    app.kubernetes.io/version: 0.1.0
    release: lull
spec:
  replicas: 1
  revisionHistoryLimit: 2
  strategy:
    # Without an election, two pods must never run at once.
    type: Recreate
  selector:
    matchLabels:
      app: lull
      release: lull
  template:
    metadata:
      labels:
        app: lull
        app.kubernetes.io/instance: lull
        app.kubernetes.io/name: lull
        app.kubernetes.io/version: 0.1.0
        release: lull
    spec:
      serviceAccountName: "lull"
      # A Service named lull would otherwise add LULL_* variables, which are lull's settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: lull
          image: "lull:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --deployment-configs=false
          env:
            - name: LULL_INSTANCE
              value: lull
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http
              containerPort: 9090
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            failureThreshold: 5
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            failureThreshold: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
