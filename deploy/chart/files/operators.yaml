# What each name in `operators` stands for, as entries of `customKinds`. The chart's roles and lull both read this.
cloudnative-pg:
  - apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    resource: clusters
    restart: {annotateOwner: kubectl.kubernetes.io/restartedAt}
strimzi:
  - apiVersion: core.strimzi.io/v1
    kind: StrimziPodSet
    resource: strimzipodsets
    restart: {annotatePod: strimzi.io/manual-rolling-update=true}
eck:
  - apiVersion: elasticsearch.k8s.elastic.co/v1
    kind: Elasticsearch
    resource: elasticsearches
    restart: {annotateOwner: eck.k8s.elastic.co/restart-trigger}
kruise:
  - apiVersion: apps.kruise.io/v1alpha1
    kind: CloneSet
    resource: clonesets
    restart: {labelPod: apps.kruise.io/specified-delete=true}
  - apiVersion: apps.kruise.io/v1beta1
    kind: StatefulSet
    resource: statefulsets
    restart: {labelPod: apps.kruise.io/specified-delete=true}
