# promtool test rules alerts.test.yaml. In each test, instance a must alert and the others must not.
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
      - { series: 'kube_auth_bridge_ready{instance="c"}', values: 0x30 }
      - { series: 'kube_auth_bridge_stopping{instance="a"}', values: 0x30 }
      - { series: 'kube_auth_bridge_stopping{instance="c"}', values: 1x30 }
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
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_proxy_serving{instance="a"}', values: 0x30 }
      - { series: 'kube_auth_bridge_proxy_serving{instance="b"}', values: 1x30 }
      - { series: 'kube_auth_bridge_proxy_serving{instance="c"}', values: 0x30 }
      - { series: 'kube_auth_bridge_stopping{instance="a"}', values: 0x30 }
      - { series: 'kube_auth_bridge_stopping{instance="c"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeProxyNotServing
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: 'A replica of the proxy is out of the Service. /readyz/serving says why.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_proxy_apiserver_problem{instance="a",cause="credential"}', values: 1x30 }
      - { series: 'kube_auth_bridge_proxy_apiserver_problem{instance="b",cause="unreachable"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeProxyCredentialRefused
        exp_alerts:
          - exp_labels: { instance: a, severity: critical, cause: credential }
            exp_annotations:
              summary: 'The apiserver refuses the credential of the proxy, so every request gets 502. Renew it, or restart the pods.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_proxy_apiserver_problem{instance="a",cause="rights"}', values: 1x30 }
      - { series: 'kube_auth_bridge_proxy_apiserver_problem{instance="b",cause="credential"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeProxyLacksRights
        exp_alerts:
          - exp_labels: { instance: a, severity: critical, cause: rights }
            exp_annotations:
              summary: 'The proxy may not impersonate users or review their tokens, so their requests fail. Restore its ClusterRole and binding.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_proxy_apiserver_problem{instance="a",cause="unreachable"}', values: 1x30 }
      - { series: 'kube_auth_bridge_proxy_apiserver_problem{instance="b",cause="credential"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeProxyApiserverUnreachable
        exp_alerts:
          - exp_labels: { instance: a, severity: critical, cause: unreachable }
            exp_annotations:
              summary: 'The proxy cannot reach the apiserver, so every request gets 502. Its log has the cause.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_proxy_refused_impersonations_total{instance="a"}', values: 0+5x30 }
      - { series: 'kube_auth_bridge_proxy_refused_impersonations_total{instance="b"}', values: 3x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeProxyImpersonationsRefused
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: 'The apiserver does not let the proxy impersonate some users, groups or extras. Its log names them.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_proxy_requests_total{instance="a",by="proxy",code="502"}', values: 0+5x30 }
      - { series: 'kube_auth_bridge_proxy_requests_total{instance="b",by="apiserver",code="502"}', values: 0+5x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeProxyRequestsFailing
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: 'The proxy fails over 1% of its requests. Its log has the cause of each.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_proxy_streams_ended_total{instance="a",cause="memory"}', values: 0+5x30 }
      - { series: 'kube_auth_bridge_proxy_streams_ended_total{instance="b",cause="denied"}', values: 0+5x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeProxyAtLimit
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: 'The proxy keeps turning clients away. Its log names the source and the limit.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_audit_log_dropped_total{instance="a"}', values: 0x17 1x12 }
      - { series: 'kube_auth_bridge_audit_log_dropped_total{instance="b"}', values: 3x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeAuditLogDropping
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: 'Audit events of the proxy were lost. Its disk or its reader is slow or full.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_oidc_key_fetches_total{instance="a",issuer="i",result="failure"}', values: 0+5x30 }
      - { series: 'kube_auth_bridge_oidc_key_fetches_total{instance="b",issuer="i",result="failure"}', values: 0+5x30 }
      - { series: 'kube_auth_bridge_oidc_key_fetches_total{instance="b",issuer="i",result="success"}', values: 0+5x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeIssuerUnreachable
        exp_alerts:
          - exp_labels: { instance: a, severity: warning, issuer: i }
            exp_annotations:
              summary: 'The keys of an OIDC issuer cannot be fetched. Its users are served only if this bridge has them from before.'
  - interval: 1m
    input_series:
      - { series: 'kube_auth_bridge_access_requests{instance="a",access_role="r",state="pending"}', values: 0x19 1x10 }
      - { series: 'kube_auth_bridge_access_requests{instance="b",access_role="r",state="pending"}', values: 0x19 1x10 }
      - { series: 'kube_auth_bridge_access_requests{instance="a",access_role="s",state="active"}', values: 1x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: KubeAuthBridgeAccessRequestWaiting
        exp_alerts:
          - exp_labels: { access_role: r, severity: warning }
            exp_annotations:
              summary: 'A request for access is waiting. Run "kubectl access list", and approve or deny it.'
