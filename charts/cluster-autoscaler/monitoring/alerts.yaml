# A rule file for Prometheus. The chart puts its own job and namespace in place of the job below.
# The rules drop `instance` and `pod`, so that a change of leader does not restart their waits.
groups:
  - name: cluster-autoscaler
    rules:
      - alert: ClusterAutoscalerDown
        expr: absent(cluster_autoscaler_last_activity{job="cluster-autoscaler", activity="mainSuccessful"} > time() - 300)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No autoscaler leads, or it cannot read the cluster or the cloud.
          runbook: docs/runbook.md#it-does-nothing-at-all

      - alert: ClusterAutoscalerHalted
        expr: min without (instance, pod) (cluster_autoscaler_cluster_safe_to_autoscale{job="cluster-autoscaler"}) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: All scaling has stopped, because the cluster is unhealthy.
          runbook: docs/runbook.md#it-does-nothing-at-all

      - alert: ClusterAutoscalerPodsStuck
        expr: >-
          max without (instance, pod) (
          cluster_autoscaler_unhelpable_pods{job="cluster-autoscaler"}
          + cluster_autoscaler_refused_pods{job="cluster-autoscaler"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pending pods that will get no node: {{ $value }}."
          runbook: docs/runbook.md#pods-stay-pending

      - alert: ClusterAutoscalerPurchasesFail
        expr: sum without (instance, pod) (increase(cluster_autoscaler_failed_scale_ups_total{job="cluster-autoscaler"}[1h])) >= 2
        labels: {severity: warning}
        annotations:
          summary: "Purchases keep failing: {{ $labels.reason }}."
          runbook: docs/runbook.md#purchases-fail

      - alert: ClusterAutoscalerPurchasesInVain
        expr: max without (instance, pod) (cluster_autoscaler_futile_node_groups{job="cluster-autoscaler"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: New nodes do not take the pods that they were bought for.
          runbook: docs/runbook.md#purchases-fail

      - alert: ClusterAutoscalerEvictionsFail
        expr: >-
          sum without (instance, pod) (
          increase(cluster_autoscaler_evicted_pods_total{job="cluster-autoscaler", eviction_result="failed"}[1h])) >= 2
        labels: {severity: warning}
        annotations:
          summary: Drains keep failing to evict pods.
          runbook: docs/runbook.md#drains-fail

      - alert: ClusterAutoscalerRetirementStuck
        expr: max without (instance, pod) (cluster_autoscaler_stuck_retirements{job="cluster-autoscaler"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Nodes that are due to be replaced, and cannot be: {{ $value }}."
          runbook: docs/runbook.md#nodes-have-to-be-replaced

      - alert: ClusterAutoscalerLeftPaused
        expr: max without (instance, pod) (cluster_autoscaler_pause_info{job="cluster-autoscaler", until=""})
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: A pause with no end has held for two hours.
          runbook: docs/runbook.md#it-has-to-stop-now
