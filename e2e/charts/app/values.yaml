image: app:1
password: one

# Writes the Secret in a hook, ahead of the Job and long before the Deployment, as charts with migrations do.
earlySecret: false
# Sources that the pods require, and that something else creates.
externalSecrets: []
externalConfigMaps: []
# Where the Secret and the Deployment go, if not beside the release.
namespace: ""
# Without it, the release is only the Secret.
deployment: true

job:
  # When the Job runs, such as "pre-upgrade". Empty for never.
  hooks: ""
  duration: 0s
  exitCode: 0
