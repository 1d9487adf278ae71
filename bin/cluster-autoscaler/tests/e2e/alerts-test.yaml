# For `promtool test rules`. Each alert stays quiet for a trouble that passes, and fires for one that lasts.
rule_files: [../../../../charts/cluster-autoscaler/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a short gap between leaders is no outage, but decisions that have stopped are
    interval: 1m
    input_series:
      - series: cluster_autoscaler_last_activity{job="cluster-autoscaler", pod="a", activity="mainSuccessful"}
        values: 0+60x10 stale
      - series: cluster_autoscaler_last_activity{job="cluster-autoscaler", pod="b", activity="mainSuccessful"}
        values: _x14 840+60x16 1800x30
      - series: cluster_autoscaler_last_activity{job="cluster-autoscaler", pod="b", activity="main"}
        values: _x14 840+60x47
    alert_rule_test:
      - {alertname: ClusterAutoscalerDown, eval_time: 13m}
      - {alertname: ClusterAutoscalerDown, eval_time: 44m}
      - alertname: ClusterAutoscalerDown
        eval_time: 46m
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No autoscaler leads, or it cannot read the cluster or the cloud.
              runbook: docs/runbook.md#it-does-nothing-at-all

  - name: another job's autoscaler does not stand in
    interval: 1m
    input_series:
      - series: cluster_autoscaler_last_activity{job="other", activity="mainSuccessful"}
        values: 0+60x20
    alert_rule_test:
      - {alertname: ClusterAutoscalerDown, eval_time: 11m, exp_alerts: *down}

  - name: a halt
    interval: 1m
    input_series:
      - series: cluster_autoscaler_cluster_safe_to_autoscale{job="cluster-autoscaler", pod="a"}
        values: 0x10 1x19 0x30
    alert_rule_test:
      - {alertname: ClusterAutoscalerHalted, eval_time: 10m}
      - {alertname: ClusterAutoscalerHalted, eval_time: 30m}
      - alertname: ClusterAutoscalerHalted
        eval_time: 47m
        exp_alerts:
          - exp_labels: {severity: critical, job: cluster-autoscaler}
            exp_annotations:
              summary: All scaling has stopped, because the cluster is unhealthy.
              runbook: docs/runbook.md#it-does-nothing-at-all

  - name: stuck pods are followed over a change of leader
    interval: 1m
    input_series:
      - series: cluster_autoscaler_unhelpable_pods{job="cluster-autoscaler", pod="a"}
        values: 5x9 stale
      - series: cluster_autoscaler_refused_pods{job="cluster-autoscaler", pod="a"}
        values: 0x9 stale
      - series: cluster_autoscaler_unhelpable_pods{job="cluster-autoscaler", pod="b"}
        values: _x10 5x9 0x10
      - series: cluster_autoscaler_refused_pods{job="cluster-autoscaler", pod="b"}
        values: _x10 1x9 0x10
    alert_rule_test:
      - {alertname: ClusterAutoscalerPodsStuck, eval_time: 14m}
      - alertname: ClusterAutoscalerPodsStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: cluster-autoscaler}
            exp_annotations:
              summary: "Pending pods that will get no node: 6."
              runbook: docs/runbook.md#pods-stay-pending
      - {alertname: ClusterAutoscalerPodsStuck, eval_time: 21m}

  - name: one failure is no pattern
    interval: 1m
    input_series:
      - series: cluster_autoscaler_failed_scale_ups_total{job="cluster-autoscaler", pod="a", reason="timeout"}
        values: 0x69 1x19 2x90
      - series: cluster_autoscaler_evicted_pods_total{job="cluster-autoscaler", pod="a", eviction_result="failed"}
        values: 0x69 1x19 2x90
      - series: cluster_autoscaler_evicted_pods_total{job="cluster-autoscaler", pod="a", eviction_result="succeeded"}
        values: 0+1x180
    alert_rule_test:
      - {alertname: ClusterAutoscalerPurchasesFail, eval_time: 85m}
      - {alertname: ClusterAutoscalerEvictionsFail, eval_time: 85m}
      - alertname: ClusterAutoscalerPurchasesFail
        eval_time: 95m
        exp_alerts:
          - exp_labels: {severity: warning, job: cluster-autoscaler, reason: timeout}
            exp_annotations:
              summary: "Purchases keep failing: timeout."
              runbook: docs/runbook.md#purchases-fail
      - alertname: ClusterAutoscalerEvictionsFail
        eval_time: 95m
        exp_alerts:
          - exp_labels: {severity: warning, job: cluster-autoscaler, eviction_result: failed}
            exp_annotations:
              summary: Drains keep failing to evict pods.
              runbook: docs/runbook.md#drains-fail
      - {alertname: ClusterAutoscalerPurchasesFail, eval_time: 160m}

  - name: nodes that are bought in vain, and retirements that wait
    interval: 1m
    input_series:
      - series: cluster_autoscaler_futile_node_groups{job="cluster-autoscaler", pod="a"}
        values: 0x9 1x9 0x50
      - series: cluster_autoscaler_stuck_retirements{job="cluster-autoscaler", pod="a"}
        values: 2x70
    alert_rule_test:
      - {alertname: ClusterAutoscalerPurchasesInVain, eval_time: 9m}
      - alertname: ClusterAutoscalerPurchasesInVain
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: cluster-autoscaler}
            exp_annotations:
              summary: New nodes do not take the pods that they were bought for.
              runbook: docs/runbook.md#purchases-fail
      - {alertname: ClusterAutoscalerRetirementStuck, eval_time: 59m}
      - alertname: ClusterAutoscalerRetirementStuck
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, job: cluster-autoscaler}
            exp_annotations:
              summary: "Nodes that are due to be replaced, and cannot be: 2."
              runbook: docs/runbook.md#nodes-have-to-be-replaced

  - name: only a pause with no end can be forgotten
    interval: 1m
    input_series:
      - series: cluster_autoscaler_pause_info{job="cluster-autoscaler", pod="a", scope="all", by="bo", until="2030-01-02T03:00:00Z"}
        values: 1x129 stale
      - series: cluster_autoscaler_pause_info{job="cluster-autoscaler", pod="a", scope="removal", by="al"}
        values: _x130 1x130
    alert_rule_test:
      - {alertname: ClusterAutoscalerLeftPaused, eval_time: 125m}
      - {alertname: ClusterAutoscalerLeftPaused, eval_time: 245m}
      - alertname: ClusterAutoscalerLeftPaused
        eval_time: 251m
        exp_alerts:
          - exp_labels: {severity: warning, job: cluster-autoscaler, scope: removal, by: al}
            exp_annotations:
              summary: A pause with no end has held for two hours.
              runbook: docs/runbook.md#it-has-to-stop-now
