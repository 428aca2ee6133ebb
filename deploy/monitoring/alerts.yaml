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
        expr: 'kube_auth_bridge_ready == 0 unless kube_auth_bridge_stopping == 1'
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
      - alert: KubeAuthBridgeProxyNotServing
        expr: 'kube_auth_bridge_proxy_serving == 0 unless kube_auth_bridge_stopping == 1'
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'A replica of the proxy is out of the Service. /readyz/serving says why.'
      - alert: KubeAuthBridgeProxyCredentialRefused
        expr: 'kube_auth_bridge_proxy_apiserver_problem{cause="credential"} == 1'
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The apiserver refuses the credential of the proxy, so every request gets 502. Renew it, or restart the pods.'
      - alert: KubeAuthBridgeProxyLacksRights
        expr: 'kube_auth_bridge_proxy_apiserver_problem{cause="rights"} == 1'
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The proxy may not impersonate users or review their tokens, so their requests fail. Restore its ClusterRole and binding.'
      - alert: KubeAuthBridgeProxyApiserverUnreachable
        expr: 'kube_auth_bridge_proxy_apiserver_problem{cause="unreachable"} == 1'
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'The proxy cannot reach the apiserver, so every request gets 502. Its log has the cause.'
      - alert: KubeAuthBridgeProxyImpersonationsRefused
        expr: 'rate(kube_auth_bridge_proxy_refused_impersonations_total[5m]) > 0'
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The apiserver does not let the proxy impersonate some users, groups or extras. Its log names them.'
      - alert: KubeAuthBridgeProxyRequestsFailing
        expr: 'sum by (instance) (rate(kube_auth_bridge_proxy_requests_total{by="proxy",code=~"5.."}[5m])) / sum by (instance) (rate(kube_auth_bridge_proxy_requests_total[5m])) > 0.01'
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'The proxy fails over 1% of its requests. Its log has the cause of each.'
      - alert: KubeAuthBridgeProxyAtLimit
        expr: 'sum by (instance) (rate(kube_auth_bridge_proxy_requests_total{by="proxy",code="429"}[5m])) > 0 or sum by (instance) (rate(kube_auth_bridge_proxy_refused_connections_total[5m])) > 0 or sum by (instance) (rate(kube_auth_bridge_proxy_streams_ended_total{cause=~"unread|memory"}[5m])) > 0'
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The proxy keeps turning clients away. Its log names the source and the limit.'
      - alert: KubeAuthBridgeAuditLogDropping
        expr: 'rate(kube_auth_bridge_audit_log_dropped_total[5m]) > 0'
        labels: { severity: warning }
        annotations:
          summary: 'Audit events of the proxy were lost. Its disk or its reader is slow or full.'
      - alert: KubeAuthBridgeIssuerUnreachable
        expr: 'sum by (instance, issuer) (rate(kube_auth_bridge_oidc_key_fetches_total{result="failure"}[5m])) > 0 unless sum by (instance, issuer) (rate(kube_auth_bridge_oidc_key_fetches_total{result="success"}[5m])) > 0'
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The keys of an OIDC issuer cannot be fetched. Its users are served only if this bridge has them from before.'
      - alert: KubeAuthBridgeAccessRequestWaiting
        expr: 'max by (access_role) (kube_auth_bridge_access_requests{state="pending"}) > 0'
        labels: { severity: warning }
        annotations:
          summary: 'A request for access is waiting. Run "kubectl access list", and approve or deny it.'
