# promtool test rules deploy/monitoring/rules_test.yaml
rule_files: [rules.yaml]
tests:
  - name: a busy and healthy cluster raises nothing, and each job counts once
    interval: 1m
    input_series:
      - {series: 'backprop_ready{namespace="a",pod="1"}', values: 1+0x60}
      - {series: 'backprop_ready{namespace="a",pod="2"}', values: 1+0x57 0 0 0} # draining
      - {series: 'backprop_jobs{namespace="a",pod="1",state="queued"}', values: 3+0x60}
      - {series: 'backprop_jobs{namespace="a",pod="2",state="queued"}', values: 3+0x60}
      - {series: 'backprop_jobs{namespace="a",pod="1",state="running"}', values: 2+0x60}
      - {series: 'backprop_jobs{namespace="a",pod="1",state="succeeded"}', values: 90+0x60}
      - {series: 'backprop_checkpoint_seconds_count{namespace="a",pod="2"}', values: 0+6x60}
      - {series: 'backprop_queue_oldest_seconds{namespace="a",pod="1"}', values: 0+30x60}
      - {series: 'backprop_worker_restarts_total{namespace="a",pod="2"}', values: 0+0x50 1+0x9}
      - {series: 'backprop_calls_total{namespace="a",method="Predict",code="OK"}', values: 0+100x60}
      - {series: 'backprop_calls_total{namespace="a",method="Predict",code="NOT_FOUND"}', values: 0+100x60}
      - {series: 'backprop_calls_total{namespace="a",method="Predict",code="UNAVAILABLE"}', values: 0+1x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="Predict",le="1.0"}', values: 0+200x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="Predict",le="5.0"}', values: 0+201x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="Predict",le="+Inf"}', values: 0+201x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="UploadDataset",le="1.0"}', values: 0+0x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="UploadDataset",le="5.0"}', values: 0+9x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="UploadDataset",le="+Inf"}', values: 0+9x60}
      - {series: 'backprop_serious_drift{namespace="a",pod="1",version="m@1"}', values: 0+0x49 1+0x10}
      - {series: 'backprop_drifted_columns{namespace="a",pod="1",version="m@1"}', values: 3+0x60}
      - {series: 'backprop_live_score_fallen{namespace="a",pod="1",version="m@1"}', values: 0+0x60}
      - {series: 'backprop_log_rows_total{namespace="a",model="m",result="logged"}', values: 0+100x60}
      - {series: 'backprop_log_rows_total{namespace="a",model="m",result="store"}', values: 0+0x39 5+0x20}
    promql_expr_test:
      - expr: backprop_unfinished_jobs
        eval_time: 60m
        exp_samples: [{labels: 'backprop_unfinished_jobs{namespace="a"}', value: 5}]
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 60m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'backprop_ready{namespace="a",pod="1"}', values: 0+0x60}
      - {series: 'backprop_jobs{namespace="a",pod="2",state="running"}', values: 1+0x60}
      - {series: 'backprop_checkpoint_seconds_count{namespace="a",pod="2"}', values: 0+6x20 120+0x39}
      - {series: 'backprop_queue_oldest_seconds{namespace="a",pod="2"}', values: 3000+60x60}
      - {series: 'backprop_worker_restarts_total{namespace="a",pod="2"}', values: 0+1x60}
      - {series: 'backprop_calls_total{namespace="a",method="readyz",code="OK"}', values: 0+1000x60}
      - {series: 'backprop_calls_total{namespace="a",method="Predict",code="OK"}', values: 0+9x60}
      - {series: 'backprop_calls_total{namespace="a",method="Predict",code="INTERNAL"}', values: 0+1x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="Predict",le="1.0"}', values: 0+9x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="Predict",le="5.0"}', values: 0+10x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="Predict",le="+Inf"}', values: 0+10x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="v2_infer",le="1.0"}', values: 0+9x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="v2_infer",le="5.0"}', values: 0+10x60}
      - {series: 'backprop_call_seconds_bucket{namespace="a",method="v2_infer",le="+Inf"}', values: 0+10x60}
      - {series: 'backprop_serious_drift{namespace="a",pod="1",version="m@1"}', values: 1+0x60}
      - {series: 'backprop_serious_drift{namespace="a",pod="2",version="m@1"}', values: 1+0x60}
      - {series: 'backprop_live_score_fallen{namespace="a",pod="1",version="m@1"}', values: 1+0x60}
      - {series: 'backprop_live_score_fallen{namespace="a",pod="2",version="m@1"}', values: 1+0x60}
      - {series: 'backprop_log_rows_total{namespace="a",model="m",result="quota"}', values: 0+5x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="BackpropNotReady"}', value: 1}
          - {labels: '{alertname="BackpropCallsFailing"}', value: 1}
          - {labels: '{alertname="BackpropPredictionsSlow"}', value: 2}
          - {labels: '{alertname="BackpropDrift"}', value: 1}
          - {labels: '{alertname="BackpropLiveScoreFell"}', value: 1}
          - {labels: '{alertname="BackpropLogDropping"}', value: 1}
          - {labels: '{alertname="BackpropTrainingStalled"}', value: 1}
          - {labels: '{alertname="BackpropQueueSlow"}', value: 1}
          - {labels: '{alertname="BackpropWorkersDying"}', value: 1}

  - name: silence raises an alert
    interval: 1m
    input_series:
      - {series: 'backprop_ready{namespace="a",pod="1"}', values: 1+0x10 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="BackpropAbsent"}', value: 1}]
