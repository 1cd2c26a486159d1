# promtool test rules alerts.test.yaml
# In each test, one series is in trouble and one is not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tollgate",instance="a"}', values: 0x20}
      - {series: 'up{job="other",instance="b"}', values: 0x20}
    alert_rule_test:
      - alertname: TollgateDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: tollgate, instance: a}
            exp_annotations:
              summary: "a cannot be scraped."

  - interval: 1m
    input_series:
      - {series: 'tollgate_store_up{instance="a"}', values: 0x20}
      - {series: 'tollgate_store_up{instance="b"}', values: 1x19 0}
    alert_rule_test:
      - alertname: TollgateStoreDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "a is without Redis: limits are approximate and locks are refused."

  - interval: 1m
    input_series:
      - {series: 'tollgate_store_duration_seconds_bucket{instance="a",le="0.05"}', values: 0+90x20}
      - {series: 'tollgate_store_duration_seconds_bucket{instance="a",le="0.1"}', values: 0+100x20}
      - {series: 'tollgate_store_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x20}
      - {series: 'tollgate_store_duration_seconds_bucket{instance="b",le="0.05"}', values: 0+100x20}
      - {series: 'tollgate_store_duration_seconds_bucket{instance="b",le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: TollgateStoreSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Redis takes over 50 ms for 1% of the calls from a."

  - interval: 1m
    input_series:
      - {series: 'tollgate_upstream_up{instance="a",upstream="api",server="1"}', values: 0x20}
      - {series: 'tollgate_upstream_up{instance="a",upstream="search",server="1"}', values: 0x20}
      - {series: 'tollgate_upstream_up{instance="a",upstream="search",server="2"}', values: 1x20}
    alert_rule_test:
      - alertname: TollgateUpstreamDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, upstream: api}
            exp_annotations:
              summary: "a has no healthy server for api."

  - interval: 1m
    input_series:
      - {series: 'tollgate_requests_total{route="/a",status="200"}', values: 0+540x20}
      - {series: 'tollgate_requests_total{route="/a",status="502"}', values: 0+60x20}
      - {series: 'tollgate_requests_total{route="/quiet",status="502"}', values: 0+1x20}
    alert_rule_test:
      - alertname: TollgateServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, route: /a}
            exp_annotations:
              summary: "10% of the requests to /a get a 5xx."

  - interval: 1m
    input_series:
      - {series: 'tollgate_decisions_total{limit="api",outcome="allowed"}', values: 0+60x20}
      - {series: 'tollgate_decisions_total{limit="api",outcome="refused"}', values: 0+180x20}
      - {series: 'tollgate_decisions_total{limit="flood",outcome="allowed"}', values: 0+180x20}
      - {series: 'tollgate_decisions_total{limit="flood",outcome="refused"}', values: 0+60x20}
    alert_rule_test:
      - alertname: TollgateRefusingMost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, limit: api}
            exp_annotations:
              summary: "api refuses 75% of its requests: a flood, or too tight a limit."

  - interval: 1m
    input_series:
      - {series: 'tollgate_last_reload_successful{instance="a"}', values: 0x20}
      - {series: 'tollgate_last_reload_successful{instance="b"}', values: 0x18 1 1}
    alert_rule_test:
      - alertname: TollgateReloadFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a refused its policy file and runs an older one. A restart may fail."

  - interval: 1m
    input_series:
      - {series: 'tollgate_access_log_dropped_total{instance="a"}', values: 0+5x20}
      - {series: 'tollgate_access_log_dropped_total{instance="b"}', values: 7x20}
    alert_rule_test:
      - alertname: TollgateAccessLogDropping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a drops access log lines."
