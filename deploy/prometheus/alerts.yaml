# List this under `rule_files`. Scrape each gateway's admin port in a job named `tollgate`.
groups:
  - name: tollgate
    rules:
      - alert: TollgateDown
        expr: up{job="tollgate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: TollgateStoreDown
        expr: tollgate_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is without Redis: limits are approximate and locks are refused."

      - alert: TollgateStoreSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(tollgate_store_duration_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Redis takes over 50 ms for 1% of the calls from {{ $labels.instance }}."

      - alert: TollgateStoreFull
        expr: tollgate_store_full == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no room for new clients' budgets. Its log names the limit."

      - alert: TollgateStateFileFailing
        expr: tollgate_state_file_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot save its state: a restart would forget quotas and bans."

      - alert: TollgateUpstreamDown
        expr: max by (job, instance, upstream) (tollgate_upstream_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no healthy server for {{ $labels.upstream }}."

      - alert: TollgateServerErrors
        expr: |
          sum by (job, route) (rate(tollgate_requests_total{status=~"5.."}[5m]))
            / (sum by (job, route) (rate(tollgate_requests_total[5m])) > 0.1) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.route }} get a 5xx."

      - alert: TollgateRefusingMost
        expr: |
          sum by (job, limit) (rate(tollgate_decisions_total{outcome="refused"}[5m]))
            / (sum by (job, limit) (rate(tollgate_decisions_total[5m])) > 1) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.limit }} refuses {{ $value | humanizePercentage }} of its requests: a flood, or too tight a limit."

      - alert: TollgateReloadFailed
        expr: tollgate_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its policy file and runs an older one. A restart may fail."

      - alert: TollgateAccessLogDropping
        expr: increase(tollgate_access_log_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops access log lines."
