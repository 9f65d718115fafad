# Run with: promtool test rules deploy/monitoring/alerts.test.yaml
rule_files:
  - ../chart/files/alerts.yaml
evaluation_interval: 1m

tests:
  - name: a stuck restart alerts at once, as one alert whatever its reason, until it recovers
    interval: 1m
    input_series:
      - series: lull_workload_stuck{job="lull", instance="a", namespace="shop", kind="Deployment", name="cart", reason="NotReady"}
        values: _x5 1+0x4 stale
      - series: lull_workload_stuck{job="lull", instance="a", namespace="shop", kind="Deployment", name="cart", reason="CrashLoopBackOff"}
        values: _x9 1+0x5 stale
    alert_rule_test:
      - {alertname: LullRestartStuck, eval_time: 4m}
      - alertname: LullRestartStuck
        eval_time: 5m
        exp_alerts: &stuck
          - exp_labels: {severity: critical, job: lull, namespace: shop, kind: Deployment, name: cart}
            exp_annotations:
              summary: Deployment shop/cart did not come up after its restart.
              description: lull explain names the pod, the container and the reason. Correct the config, and lull restarts it again.
      - {alertname: LullRestartStuck, eval_time: 9m, exp_alerts: *stuck}
      - {alertname: LullRestartStuck, eval_time: 16m}

  - name: a workload alerts once after an hour of staleness, however many replicas report it
    interval: 1m
    input_series:
      - series: lull_workload_stale_seconds{job="lull", instance="a", namespace="shop", kind="Deployment", name="cart"}
        values: 0+60x80
      - series: lull_workload_stale_seconds{job="lull", instance="b", namespace="shop", kind="Deployment", name="cart"}
        values: 0+60x80
      - series: lull_workload_stale_seconds{job="lull", instance="a", namespace="shop", kind="Deployment", name="fixed"}
        values: 0+60x62 stale
    alert_rule_test:
      - {alertname: LullWorkloadStale, eval_time: 60m}
      - alertname: LullWorkloadStale
        eval_time: 67m
        exp_alerts:
          - exp_labels: {severity: warning, job: lull, namespace: shop, kind: Deployment, name: cart}
            exp_annotations:
              summary: Deployment shop/cart has run on old config for over an hour.
              description: Its Events name the changed source and what holds the restart.

  - name: an expired hold alerts for a while, also when it is the counter's first sample
    interval: 1m
    input_series:
      - series: lull_holds_expired_total{job="lull", instance="a", hold="helm"}
        values: _x20 1+0x39 2+0x30
      - series: lull_holds_expired_total{job="lull", instance="a", hold="flux"}
        values: 0+0x90
    alert_rule_test:
      - {alertname: LullHoldExpired, eval_time: 10m}
      - alertname: LullHoldExpired
        eval_time: 21m
        exp_alerts: &expired
          - exp_labels: {severity: warning, job: lull, hold: helm}
            exp_annotations:
              summary: lull gave up waiting for a deploy (helm).
              description: A deploy outlasted --max-hold and may be stuck. HoldExpired Events name the workloads.
      - {alertname: LullHoldExpired, eval_time: 50m}
      - {alertname: LullHoldExpired, eval_time: 62m, exp_alerts: *expired}
      - {alertname: LullHoldExpired, eval_time: 85m}

  - name: a loop alerts between its turns too, and other holds do not
    interval: 1m
    input_series:
      - series: lull_held_workloads{job="lull", instance="a", hold="loop-breaker"}
        values: 0+0x9 1 0 1 1 0+0x30
      - series: lull_held_workloads{job="lull", instance="a", hold="helm"}
        values: 3+0x44
    alert_rule_test:
      - {alertname: LullRestartLoop, eval_time: 5m}
      - alertname: LullRestartLoop
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: lull}
            exp_annotations:
              summary: A workload's config keeps changing, and lull is slowing its restarts.
              description: RestartLoop Events name the workloads.
      - {alertname: LullRestartLoop, eval_time: 35m}

  - name: a watch that stays behind alerts, and one that recovers does not
    interval: 1m
    input_series:
      - series: lull_watch_behind_seconds{job="lull", instance="a", resource="secrets", namespace="shop"}
        values: 0+60x12
      - series: lull_watch_behind_seconds{job="lull", instance="a", resource="configmaps", namespace="shop"}
        values: 0+60x4 0+0x7
    alert_rule_test:
      - {alertname: LullWatchBehind, eval_time: 4m}
      - alertname: LullWatchBehind
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: lull, resource: secrets, namespace: shop}
            exp_annotations:
              summary: lull is not seeing changes to secrets.
              description: Its log gives the cause, such as a lost permission or an unreachable API server.

  - name: only the leader's ledger counts
    interval: 1m
    input_series:
      - {series: 'lull_leader{job="lull", instance="a"}', values: 1+0x40}
      - {series: 'lull_leader{job="lull", instance="b"}', values: 0+0x40}
      - {series: 'lull_ledger_writable{job="lull", instance="a"}', values: 1+0x19 0+0x20}
      - {series: 'lull_ledger_writable{job="lull", instance="b"}', values: 0+0x40}
    alert_rule_test:
      - {alertname: LullLedgerNotWritable, eval_time: 19m}
      - alertname: LullLedgerNotWritable
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: lull}
            exp_annotations:
              summary: lull cannot store its ledger.
              description: Its log gives the cause. Check the Role and any ConfigMap quota in its namespace.

  - name: a handover is quiet, while no leader or no lull at all alerts
    interval: 1m
    input_series:
      - {series: 'lull_leader{job="lull", instance="a"}', values: 1+0x4 0+0x25 stale}
      - {series: 'lull_leader{job="lull", instance="b"}', values: 0+0x5 1+0x9 0+0x14 stale}
    alert_rule_test:
      - {alertname: LullNoLeader, eval_time: 5m}
      - {alertname: LullNoLeader, eval_time: 15m}
      - alertname: LullNoLeader
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, job: lull}
            exp_annotations: &leaderless
              summary: No lull is leading, so nothing is being restarted.
              description: Check its pods and its Lease. It catches up on changes when it is back.
      - alertname: LullNoLeader
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: *leaderless
