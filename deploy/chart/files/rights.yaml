# Every right that the controller has. The chart's roles grant this list, and `lull doctor` checks it.
#
#   why        The reason, which is also the comment on the rendered rule
#   in         Where it applies: `watched` (the default), `owner` for ownerNamespaces, `own` for lull's namespace
#   group      The API group; the default is the core group
#   resources  A subresource follows its resource after a slash
#   each       Repeats it for each kind in `operators` and `customKinds`, with that kind's group and resource. It is
#              `customKind` for all of them, or `annotateOwner` for those that restart that way
#   verbs      Granted always
#   writes     Granted except in a dry run
#   names      Limits it to these objects. {instance}, {shard} and {namespace} are filled in
#   when       Facts that must all hold, and `unless`, facts of which none may hold. A fact is `clusterWide`,
#              `inPlaceHttp`, `inPlaceExec`, or the plural of a kind that lull watches. "lull.rules.facts" in _rules.tpl
#              derives them from the values
#   without    What happens if it is lacking. It completes doctor's "account may not ..., so"
#   optional   Its lack is a warning, not a failure
#   tool       The deploy tool that these resources belong to

- why: Notice changes to ConfigMaps. Values become digests as they arrive.
  when: [configmaps]
  resources: [configmaps]
  verbs: [list, watch]
- why: The same for Secrets. Helm's records are among these.
  when: [secrets]
  resources: [secrets]
  verbs: [list, watch]
- why: Learn who reads which config, read again after a conflict, and restart by patching the template.
  group: apps
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch]
  writes: [patch]
- why: >-
    After a restart of lull's has run past the progress deadline, Helm 4 would refuse the deploy that repairs it.
    lull rewords the Progressing condition, so that Helm waits.
  group: apps
  resources: [deployments/status]
  writes: [patch]
  optional: true
  without: Helm 4 may refuse the deploy that repairs a failed restart
- why: Tell the current revision from older ones during a rollout.
  group: apps
  resources: [replicasets, controllerrevisions]
  verbs: [list]
- why: Write a restart's cause on its revision, for `kubectl rollout history`.
  group: apps
  resources: [replicasets, controllerrevisions]
  writes: [patch]
  optional: true
  without: kubectl rollout history shows no cause for lull's restarts
- why: Find stale pods, and follow those that were released from their ReplicaSet.
  resources: [pods]
  verbs: [list, watch]
- why: >-
    Release a pod so that its replacement starts first, mark it for its operator, or have its files synced for a reload
    in place. Remove a surplus released pod, or the stale pod that blocks a StatefulSet's rollout.
  resources: [pods]
  writes: [patch, delete]
- why: Replace pods within their disruption budget, where the template must not change.
  resources: [pods/eviction]
  writes: [create]
- why: Ask an app to reload in place, by POST, GET or PUT on a port that its pod declares.
  when: [inPlaceHttp]
  resources: [pods/proxy]
  writes: [create, get, update]
  without: a workload that asks for a reload by HTTP is restarted
- why: Check a pod's files with sha256sum before a reload in place, and send signals with kill.
  when: [inPlaceExec]
  resources: [pods/exec]
  writes: [create, get]
  without: reloads in place have no proof, and a workload that asks for a signal is restarted
- why: >-
    A Job runs again by being deleted and created; a patch gives its fields back to their managers. Helm's hooks are
    Jobs too.
  when: [jobs]
  group: batch
  resources: [jobs]
  verbs: [get, list, watch]
  writes: [create, delete, patch]
- why: A CronJob fires by way of a new Job.
  when: [cronjobs]
  unless: [jobs]
  group: batch
  resources: [jobs]
  writes: [create]
- why: Learn which config a CronJob reads. Its spec is never written.
  when: [cronjobs]
  group: batch
  resources: [cronjobs]
  verbs: [get, list, watch]
- why: List lull's run of a CronJob as active, so that scheduled runs obey its concurrencyPolicy.
  when: [cronjobs]
  group: batch
  resources: [cronjobs/status]
  writes: [patch]
  optional: true
  without: a CronJob's scheduled run may overlap one of lull's, whatever its concurrencyPolicy
- why: Restart Argo Rollouts. A custom resource's lists cannot be merged by a patch, hence update.
  when: [rollouts]
  group: argoproj.io
  resources: [rollouts]
  verbs: [get, list, watch]
  writes: [patch, update]
- why: Restart OpenShift's DeploymentConfigs.
  when: [deploymentconfigs]
  group: apps.openshift.io
  resources: [deploymentconfigs]
  verbs: [get, list, watch]
  writes: [patch, update]
- why: Learn which objects of a listed kind have opted in.
  each: customKind
  verbs: [get, list, watch]
- why: Ask an operator for a restart, by an annotation on its object.
  each: annotateOwner
  writes: [patch]
- why: Notice rotations by the Secrets Store CSI driver.
  when: [secretproviderclasses]
  group: secrets-store.csi.x-k8s.io
  resources: [secretproviderclasses, secretproviderclasspodstatuses]
  verbs: [list, watch]
- why: Report restarts, holds and failures on the workload.
  resources: [events]
  verbs: [create]
- why: Keep a ConfigStatus beside each opted-in workload, for whoever may view its namespace.
  when: [configstatuses]
  group: lull.dev
  resources: [configstatuses]
  verbs: [get, list, watch, create, update, delete]
  optional: true
  without: tenants cannot see how their workloads stand

# Helm, where its records are outside the watched namespaces.
- why: Ask the records of Helm's ConfigMap driver whether a release is being written.
  in: [owner]
  when: [configmaps]
  resources: [configmaps]
  verbs: [list]
- why: Ask Helm's records whether a release is being written.
  in: [owner]
  when: [secrets]
  resources: [secrets]
  verbs: [list]
- why: Tell from Helm's hooks whether it has yet to write, or has finished.
  in: [owner]
  resources: [pods]
  verbs: [list]
- why: The same, for hooks that are Jobs.
  in: [owner]
  when: [jobs]
  group: batch
  resources: [jobs]
  verbs: [list]

# Flux and Argo CD.
- why: Ask a Flux Kustomization whether it is applying.
  in: [watched, owner]
  tool: Flux
  group: kustomize.toolkit.fluxcd.io
  resources: [kustomizations]
  verbs: [get]
- why: Ask a Flux HelmRelease whether it is upgrading.
  in: [watched, owner]
  tool: Flux
  group: helm.toolkit.fluxcd.io
  resources: [helmreleases]
  verbs: [get]
- why: See whether Flux has fetched a revision that it has yet to apply.
  in: [watched, owner]
  tool: Flux
  group: source.toolkit.fluxcd.io
  resources: [gitrepositories, ocirepositories, buckets, helmcharts, externalartifacts]
  verbs: [get]
- why: Find the Argo CD Application that owns a workload, and ask whether it is syncing.
  in: [watched, owner]
  tool: Argo CD
  group: argoproj.io
  resources: [applications]
  verbs: [get, list]

# Namespace objects.
- why: Read lull.dev/freeze, lull.dev/mode and lull.dev/window, and follow the namespace selector.
  when: [clusterWide]
  resources: [namespaces]
  verbs: [list, watch]
  without: lull cannot see a freeze, mode or window on a Namespace
- why: Read lull.dev/freeze, lull.dev/mode and lull.dev/window.
  unless: [clusterWide]
  resources: [namespaces]
  names: ["{namespace}"]
  verbs: [get]
  without: lull cannot see a freeze, mode or window on a Namespace

# lull's own state.
- why: Find the ledger's shards and add one. Kubernetes cannot limit these two verbs to several names.
  in: [own]
  resources: [configmaps]
  verbs: [list, create]
- why: Keep the ledger, from which lull knows what changed while it was down.
  in: [own]
  resources: [configmaps]
  names: ["{instance}-ledger-{shard}"]
  verbs: [get, update]
- why: Make the key for the digests, once.
  in: [own]
  resources: [secrets]
  verbs: [create]
  optional: true
  without: lull cannot replace a lost or damaged key
- why: Read that key.
  in: [own]
  resources: [secrets]
  names: ["{instance}-key"]
  verbs: [get]
- why: Replace that key if it is damaged.
  in: [own]
  resources: [secrets]
  names: ["{instance}-key"]
  verbs: [update]
  optional: true
  without: lull cannot replace a lost or damaged key
- why: Make the Lease, once.
  in: [own]
  group: coordination.k8s.io
  resources: [leases]
  verbs: [create]
  optional: true
  without: lull cannot replace a deleted Lease
- why: Record up to when lull has watched, elect a leader, and read the instance's freeze.
  in: [own]
  group: coordination.k8s.io
  resources: [leases]
  names: ["{instance}"]
  verbs: [get, update]
- why: Tell tenants up to when each ConfigStatus is true.
  in: [own]
  when: [configstatuses]
  group: coordination.k8s.io
  resources: [leases]
  names: ["{instance}.heartbeat"]
  verbs: [patch]
  optional: true
  without: lull wait times out for a tenant who may not read the ledger
