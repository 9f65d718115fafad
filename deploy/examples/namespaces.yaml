# A team without cluster-wide rights: Roles in two namespaces, and in the release's own.
reloader:
  watchGlobally: false
  namespaces:
    - checkout
    - billing
  ignoreJobs: true
  ignoreCronJobs: true
  serviceAccount:
    name: config-reloader
