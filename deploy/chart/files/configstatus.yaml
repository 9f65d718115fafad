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
