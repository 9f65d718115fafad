image: app:1
password: one
replicas: 1
progressDeadline: 600
container: app
# Renders `annotations:` on the pod template with nothing under it, as many public charts do.
bareAnnotations: false

# Writes the Secret in a hook, ahead of the Job and long before the Deployment, as charts with migrations do.
earlySecret: false
# Sources that the pods require, and that something else creates.
externalSecrets: []
externalConfigMaps: []
# Where the Secret and the Deployment go, if not beside the release.
namespace: ""
# Without it, the release is only the Secret.
deployment: true
# Adds a StatefulSet and a DaemonSet that read the same Secret.
otherKinds: false
# The values of deploy/hook/lull-wait.yaml, to which a template here is a link.
lullWait: {}

job:
  # When the Job runs, such as "pre-upgrade". Empty for never.
  hooks: ""
  # The release that its label names. Empty for no label.
  release: ""
  duration: 0s
  exitCode: 0
