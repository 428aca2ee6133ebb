# promtool test rules alerts.test.yaml. In each test, instance a must alert and instance b must not.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="kube-auth-bridge",instance="a"}', values: 0x30 }
      - { series: 'up{job="kube-auth-bridge",instance="b"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeDown
        exp_alerts:
          - exp_labels: { instance: a, severity: critical, job: kube-auth-bridge }
            exp_annotations:
              summary: 'The bridge does not answer scrapes. Requests that are not exempt may be failing.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_ready{instance="a"}', values: 0x30 }
      - { series: 'kube_auth_bridge_ready{instance="b"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeNotReady
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: 'A required plugin is not ready. /readyz says which, and why.'
  - interval: 1m
    input_series:
      - {
          series: 'kube_auth_bridge_review_failures_total{instance="a",kind="authorization",cause="timeout"}',
          values: 0+5x30,
        }
      - { series: 'kube_auth_bridge_reviews_total{instance="a",kind="authorization"}', values: 0+100x30 }
      - {
          series: 'kube_auth_bridge_review_failures_total{instance="b",kind="authorization",cause="cancelled"}',
          values: 0+5x30,
        }
      - { series: 'kube_auth_bridge_reviews_total{instance="b",kind="authorization"}', values: 0+100x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeReviewsFailing
        exp_alerts:
          - exp_labels: { instance: a, severity: critical, kind: authorization }
            exp_annotations:
              summary: 'Over 1% of reviews fail. The log has the cause of each.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_plugin_ready{instance="a",plugin="p"}', values: 0x30 }
      - { series: 'kube_auth_bridge_plugin_ready{instance="b",plugin="p"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgePluginNotReady
        exp_alerts:
          - exp_labels: { instance: a, severity: warning, plugin: p }
            exp_annotations:
              summary: 'A plugin is not ready. If it is skipped on failure, its denies are not in force.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_review_duration_seconds_bucket{instance="a",le="0.25"}', values: 0+50x30 }
      - { series: 'kube_auth_bridge_review_duration_seconds_bucket{instance="a",le="1"}', values: 0+100x30 }
      - { series: 'kube_auth_bridge_review_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x30 }
      - { series: 'kube_auth_bridge_review_duration_seconds_bucket{instance="b",le="0.25"}', values: 0+100x30 }
      - { series: 'kube_auth_bridge_review_duration_seconds_bucket{instance="b",le="+Inf"}', values: 0+100x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeSlow
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: 'One review in a hundred takes over 250 ms. The status command shows the latency of each plugin.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_reload_problems{instance="a"}', values: 1x30 }
      - { series: 'kube_auth_bridge_reload_problems{instance="b"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeStaleConfiguration
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: 'An edit is not in force, and a restart could fail on it. The status command names the file.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_certificate_expiry_timestamp_seconds{instance="a"}', values: 86400x30 }
      - { series: 'kube_auth_bridge_certificate_expiry_timestamp_seconds{instance="b"}', values: 8640000x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeCertificateExpiring
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: 'A certificate ends within 30 days. Run init --renew, or replace the file.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_decision_log_dropped_total{instance="a"}', values: 0+1x30 }
      - { series: 'kube_auth_bridge_decision_log_dropped_total{instance="b"}', values: 7x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeDecisionLogDropping
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: 'Decision log lines are being lost. Its disk or its reader is slow or full.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_tls_handshake_failures_total{instance="a",cause="expired"}', values: 0+5x30 }
      - { series: 'kube_auth_bridge_tls_handshake_failures_total{instance="b",cause="hung_up"}', values: 0+5x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeHandshakesFailing
        exp_alerts:
          - exp_labels: { instance: a, severity: critical, cause: expired }
            exp_annotations:
              summary: 'Handshakes with the bridge keep failing. If they are those of the apiserver, so do its requests. Run check.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_last_review_timestamp_seconds{instance="a"}', values: 60x90 }
      - { series: 'kube_auth_bridge_last_review_timestamp_seconds{instance="b"}', values: 1+60x90 }
      - { series: 'kube_auth_bridge_last_review_timestamp_seconds{instance="c"}', values: 0x90 }
    alert_rule_test:
      - eval_time: 80m
        alertname: KubeAuthBridgeSilent
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: 'The apiserver has sent no review for an hour, though it did before. Run check, and look at its log.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_policy_info{job="a",instance="1",hash="x"}', values: 1x30 }
      - { series: 'kube_auth_bridge_policy_info{job="a",instance="2",hash="y"}', values: 1x30 }
      - { series: 'kube_auth_bridge_policy_info{job="b",instance="1",hash="x"}', values: 1x30 }
      - { series: 'kube_auth_bridge_policy_info{job="b",instance="2",hash="x"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgePolicyDrift
        exp_alerts:
          - exp_labels: { job: a, severity: warning }
            exp_annotations:
              summary: 'Bridges of one job have decided by different policies for 15 minutes. Compare their files.'
  - interval: 1m
    input_series:
      - {
          series: 'kube_auth_bridge_certificate_expiry_timestamp_seconds{instance="a",certificate="client"}',
          values: 86400x30,
        }
      - {
          series: 'kube_auth_bridge_certificate_expiry_timestamp_seconds{instance="a",certificate="ca"}',
          values: 86400x30,
        }
      - {
          series: 'kube_auth_bridge_certificate_expiry_timestamp_seconds{instance="b",certificate="client"}',
          values: 8640000x30,
        }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeCertificateExpiring
        exp_alerts:
          - exp_labels: { instance: a, severity: warning, certificate: client }
            exp_annotations:
              summary: 'A certificate ends within 30 days. Run init --renew, or replace the file.'
          - exp_labels: { instance: a, severity: warning, certificate: ca }
            exp_annotations:
              summary: 'A certificate ends within 30 days. Run init --renew, or replace the file.'
