# A team without cluster-wide rights: Roles in two namespaces, and in the release's own.
reloader:
  watchGlobally: false
  namespaces:
    - shop
    - billing
  ignoreJobs: true
  ignoreCronJobs: true
  serviceAccount:
    name: config-reloader
