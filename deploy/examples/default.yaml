# A Reloader installation that pins its image and sets little else. lull ignores the image, with a note.
image:
  repository: ghcr.io/stakater/reloader
  tag: v1.4.21
reloader:
  watchGlobally: true
  reloadStrategy: default
  logLevel: info
  readOnlyRootFileSystem: true
  deployment:
    nodeSelector:
      kubernetes.io/os: linux
    resources:
      requests: {cpu: 10m, memory: 128Mi}
      limits: {memory: 512Mi}
