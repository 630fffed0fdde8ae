# For promtool test rules: the rules with their real waits, on made-up series.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'perfmon_finding{cause="hang", job_id="7", instance="n1", device="GPU 0"}', values: 1x40}
      - {series: 'perfmon_finding{cause="hang", job_id="7", instance="n2", device="GPU 0"}', values: 1x40}
      - {series: 'perfmon_finding{cause="device-fault", job_id="8", instance="n2", device="GPU 1"}', values: 1x40}
      - {series: 'perfmon_device_busy_ratio{job_id="8", instance="n2", device="GPU 1"}', values: 0.5x40}
      - {series: 'perfmon_device_busy_ratio{job_id="9", instance="n2", device="GPU 2"}', values: 0.9x40}
      - {series: 'perfmon_lost_seconds_total{cause="slow-storage", job_id="8", instance="n2", device="GPU 1"}', values: 0+30x40}
      - {series: 'perfmon_lost_seconds_total{cause="checkpoint", job_id="9", instance="n2", device="GPU 2"}', values: 0+6x40}
      - {series: 'perfmon_last_reading_timestamp_seconds{instance="n1"}', values: 0+60x40}
      - {series: 'perfmon_last_reading_timestamp_seconds{instance="n3"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="PerfmonDeviceFault"}', value: 1}
      - expr: count by (alertname, job_id, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PerfmonJobHung", job_id="7"}', value: 1}
          - {labels: '{alertname="PerfmonDeviceFault", instance="n2"}', value: 1}
          - {labels: '{alertname="PerfmonJobStalled", job_id="8", instance="n2"}', value: 1}
          - {labels: '{alertname="PerfmonNoReadings", instance="n3"}', value: 1}
    alert_rule_test:
      - alertname: PerfmonJobStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job_id: "8", instance: n2, cause: slow-storage}
            exp_annotations:
              summary: Job 8 on n2 loses 50% of its device time to slow-storage
              description: perfmon on that node says what to change.
