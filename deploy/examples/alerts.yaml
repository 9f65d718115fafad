# A Slack message for each restart, and restart counts by namespace behind a Service.
reloader:
  enableMetricsByNamespace: true
  service:
    port: 9090
    annotations:
      prometheus.io/scrape: "true"
      prometheus.io/port: "9090"
  deployment:
    env:
      secret:
        ALERT_ON_RELOAD: "true"
        ALERT_SINK: slack
        ALERT_WEBHOOK_URL: https://hooks.slack.invalid/services/replace-me
        ALERT_ADDITIONAL_INFO: "cluster: production-eu"
