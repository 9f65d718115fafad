# lull's alert rules. Prometheus can load this file as it is. The chart makes its PrometheusRule from
# it, with the job matcher narrowed to one installation.
groups:
  - name: lull
    rules:
      - alert: LullRestartStuck
        # Without the reason, which can change while the failure lasts.
        expr: |
          max by (job, namespace, kind, name) (lull_workload_stuck{job=~".+"}) == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} did not come up after its restart."
          description: lull explain names the pod, the container and the reason. Correct the config, and lull restarts it again.

      - alert: LullWorkloadStale
        expr: |
          max by (job, namespace, kind, name) (lull_workload_stale_seconds{job=~".+"}) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has run on old config for over an hour."
          description: Its Events name the changed source and what holds the restart.

      - alert: LullHoldExpired
        # increase() misses a counter's first step, which is the second clause's case.
        expr: |
          sum by (job, hold) (
            increase(lull_holds_expired_total{job=~".+"}[15m]) > 0
            or
            (lull_holds_expired_total{job=~".+"} > 0 unless lull_holds_expired_total{job=~".+"} offset 15m)
          )
        labels:
          severity: warning
        annotations:
          summary: lull gave up waiting for a deploy ({{ $labels.hold }}).
          description: A deploy outlasted --max-hold and may be stuck. HoldExpired Events name the workloads.

      - alert: LullRestartLoop
        # The hold comes and goes with each turn of the loop.
        expr: |
          max by (job) (max_over_time(lull_held_workloads{job=~".+", hold="loop-breaker"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A workload's config keeps changing, and lull is slowing its restarts.
          description: RestartLoop Events name the workloads.

      - alert: LullWatchBehind
        expr: |
          max by (job, resource, namespace) (lull_watch_behind_seconds{job=~".+"}) > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: lull is not seeing changes to {{ $labels.resource }}.
          description: Its log gives the cause, such as a lost permission or an unreachable API server.

      - alert: LullLedgerNotWritable
        expr: |
          max by (job) (lull_ledger_writable{job=~".+"} == 0 and lull_leader{job=~".+"} == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: lull cannot store its ledger.
          description: Its log gives the cause. Check the Role and any ConfigMap quota in its namespace.

      - alert: LullNoLeader
        expr: |
          max by (job) (lull_leader{job=~".+"}) == 0 or absent(lull_leader{job=~".+"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No lull is leading, so nothing is being restarted.
          description: Check its pods and its Lease. It catches up on changes when it is back.
