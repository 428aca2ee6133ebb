groups:
  - name: kube-auth-bridge
    rules:
      - alert: KubeAuthBridgeDown
        expr: 'up{job="kube-auth-bridge"} == 0'
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The bridge does not answer scrapes. Requests that are not exempt may be failing.'
      - alert: KubeAuthBridgeNotReady
        expr: 'kube_auth_bridge_ready == 0'
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'A required plugin is not ready. /readyz says which, and why.'
      - alert: KubeAuthBridgeReviewsFailing
        expr: 'sum by (instance, kind) (rate(kube_auth_bridge_review_failures_total{cause!="cancelled"}[5m])) / sum by (instance, kind) (rate(kube_auth_bridge_reviews_total[5m])) > 0.01'
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Over 1% of reviews fail. The log has the cause of each.'
      - alert: KubeAuthBridgePluginNotReady
        expr: 'kube_auth_bridge_plugin_ready == 0'
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'A plugin is not ready. If it is skipped on failure, its denies are not in force.'
      - alert: KubeAuthBridgeSlow
        expr: 'histogram_quantile(0.99, sum by (instance, le) (rate(kube_auth_bridge_review_duration_seconds_bucket[5m]))) > 0.25'
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'One review in a hundred takes over 250 ms. The status command shows the latency of each plugin.'
      - alert: KubeAuthBridgeStaleConfiguration
        expr: 'kube_auth_bridge_reload_problems > 0'
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'An edit is not in force, and a restart could fail on it. The status command names the file.'
      - alert: KubeAuthBridgeCertificateExpiring
        expr: 'kube_auth_bridge_certificate_expiry_timestamp_seconds - time() < 30 * 86400'
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'A certificate ends within 30 days. Run init --renew, or replace the file.'
      - alert: KubeAuthBridgeDecisionLogDropping
        expr: 'rate(kube_auth_bridge_decision_log_dropped_total[5m]) > 0'
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Decision log lines are being lost. Its disk or its reader is slow or full.'
      - alert: KubeAuthBridgeHandshakesFailing
        expr: 'rate(kube_auth_bridge_tls_handshake_failures_total{cause!~"hung_up|protocol|timeout"}[5m]) > 0'
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Handshakes with the bridge keep failing. If they are those of the apiserver, so do its requests. Run check.'
      # With init --narrow, or on a cluster that only exempt identities use, silence can be normal: lengthen the hour.
      - alert: KubeAuthBridgeSilent
        expr: 'time() - (kube_auth_bridge_last_review_timestamp_seconds > 0) > 3600'
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The apiserver has sent no review for an hour, though it did before. Run check, and look at its log.'
      # Add the label that tells your clusters apart, if one Prometheus sees several.
      - alert: KubeAuthBridgePolicyDrift
        expr: 'count by (job) (count by (job, hash) (kube_auth_bridge_policy_info)) > 1'
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Bridges of one job have decided by different policies for 15 minutes. Compare their files.'
