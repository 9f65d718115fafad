# lull with the chart's default values, for clusters that are not managed with Helm.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lull
resources:
  - namespace.yaml
  - lull.yaml
images:
  # Put the name that you pushed the image under in newName.
  - name: lull
    newName: lull
