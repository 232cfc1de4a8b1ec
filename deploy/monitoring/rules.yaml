# Prometheus rules. Every pod reports the whole store's jobs, so those series are joined by `max`.
groups:
  - name: backprop
    rules:
      - record: backprop_unfinished_jobs
        expr: sum by (namespace) (max by (namespace, state) (backprop_jobs{state=~"queued|running"}))

      - alert: BackpropAbsent
        expr: absent(backprop_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No pod answers. Check the pods, and that Prometheus has the authority and a token for the whole server.

      - alert: BackpropNotReady
        expr: backprop_ready == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The pod's disk is full, or it is cut off from its database or its blobs. /readyz says which.

      - alert: BackpropCallsFailing
        expr: |
          sum by (namespace) (rate(backprop_calls_total{code=~"INTERNAL|UNAVAILABLE|DATA_LOSS"}[5m]))
            / sum by (namespace) (rate(backprop_calls_total{method!~"healthz|readyz|metrics"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of calls fail through no fault of the caller.

      - alert: BackpropPredictionsSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, method, le) (
            rate(backprop_call_seconds_bucket{method=~"Predict|BatchPredict|ModelInfer|predict|v2_infer"}[5m])
          )) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of this method's predictions take more than a second.

      - alert: BackpropDrift
        expr: max by (namespace, project, version) (backprop_serious_drift) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Recent calls differ from this version's training data in columns that it leans on. `backprop drift` names them.

      - alert: BackpropLiveScoreFell
        expr: max by (namespace, project, version) (backprop_live_score_fallen) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Outcomes show this version to be clearly worse than it reported. `backprop log scores` says by how much.

      - alert: BackpropLogDropping
        expr: sum by (namespace, project, model, result) (increase(backprop_log_rows_total{result!="logged"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Predictions are answered but not logged. The label `result` says why.

      - alert: BackpropTrainingStalled
        expr: |
          backprop_unfinished_jobs > 0
            unless on (namespace) increase(backprop_queue_wait_seconds_count[15m]) > 0
            unless on (namespace) increase(backprop_checkpoint_seconds_count[15m]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: There are jobs, but none starts or saves a checkpoint. Check the workers and Temporal.

      - alert: BackpropQueueSlow
        expr: max by (namespace) (backprop_queue_oldest_seconds) > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A job has waited for over an hour. Add workers.

      - alert: BackpropWorkersDying
        expr: increase(backprop_worker_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Training processes keep dying, most often for want of memory.
