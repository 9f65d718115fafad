# Only labelled config in labelled namespaces, with a company's own annotations.
reloader:
  namespaceSelector: "example.com/reload=enabled,stage in (staging,production)"
  resourceLabelSelector: "example.com/watched=true"
  ignoreNamespaces: "kube-system,kube-public"
  custom_annotations:
    auto: example.com/reload
    configmap: example.com/reload-configmaps
    secret: example.com/reload-secrets
    ignore: example.com/never-reload
