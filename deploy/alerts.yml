# Alert rules for perfmon export. Name this file under rule_files in prometheus.yml.
groups:
  - name: perfmon
    rules:
      - alert: PerfmonJobHung
        # perfmon has already waited before it calls this a hang. A job's nodes give one alert together.
        expr: |
          count by (job_id) (perfmon_finding{cause="hang", job_id!=""})
            or
          count by (instance) (perfmon_finding{cause="hang", job_id=""})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ if $labels.job_id }}Job {{ $labels.job_id }}{{ else }}A process on {{ $labels.instance }}{{ end }} holds its devices and makes no progress'
          description: 'perfmon stacks shows where each rank stands.'

      - alert: PerfmonDeviceFault
        expr: max by (instance, device) (perfmon_finding{cause="device-fault"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.device }} on {{ $labels.instance }} is lost, or reports errors'
          description: 'perfmon --once on that node gives the symptoms.'

      - alert: PerfmonJobStalled
        # By the time lost, and not by perfmon_finding, so that stalls that come and go count too.
        expr: |
          sum by (instance, job_id, cause) (rate(perfmon_lost_seconds_total{cause!="hang"}[10m]))
            / on (instance, job_id) group_left ()
          count by (instance, job_id) (perfmon_device_busy_ratio)
            > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ if $labels.job_id }}Job {{ $labels.job_id }}{{ else }}A process{{ end }} on {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its device time to {{ $labels.cause }}'
          description: 'perfmon on that node says what to change.'

      - alert: PerfmonNoReadings
        # A text file outlives an exporter that was killed, and its findings would stand for ever.
        expr: time() - perfmon_last_reading_timestamp_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'perfmon on {{ $labels.instance }} has taken no readings for {{ $value | humanizeDuration }}'
          description: 'Its other metrics are out of date.'
