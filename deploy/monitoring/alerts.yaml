# Prometheus alert rules for polarisd. docs/reference/monitoring.md says what to do about each.
groups:
  - name: polarisd
    rules:
      - alert: PolarisDaemonDown
        expr: up{job=~".*polaris.*"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: PolarisNoDevice
        expr: polaris_ready == 0 and polaris_draining == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no device that works."

      - alert: PolarisDeviceDown
        expr: polaris_device_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} does not work."

      - alert: PolarisDeviceLostMemory
        expr: increase(polaris_device_losses_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} failed, and lost the buffers on it."

      - alert: PolarisKernelHung
        expr: polaris_hung_compute_units > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A kernel hangs on {{ $labels.device }} of {{ $labels.instance }}."

      - alert: PolarisReprogrammingFailed
        expr: increase(polaris_reprogramming_failures_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} failed to load an xclbin."

      - alert: PolarisReprogrammingOften
        expr: rate(polaris_reprogramming_seconds_total[10m]) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} spends over 10% of its time on reprogramming."

      - alert: PolarisCardHot
        expr: polaris_device_temperature_celsius > 85
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} is at {{ $value }} °C."

      - alert: PolarisHostMemoryNearlyFull
        expr: polaris_host_memory_bytes / polaris_host_memory_limit_bytes > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Buffers take over 90% of --host_memory on {{ $labels.instance }}."

      - alert: PolarisTenantNearQuota
        expr: polaris_tenant_memory_bytes / polaris_tenant_memory_quota_bytes > 0.9
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Tenant {{ $labels.tenant }} holds over 90% of its memory quota on {{ $labels.instance }}."

      # A client of a pool sees that a daemon is full and does not ask it, so no refusal is counted.
      - alert: PolarisSessionsRefused
        expr: >-
          (rate(polaris_sessions_refused_total[5m]) > 0 or polaris_sessions >= polaris_tenant_session_quota)
          unless ignoring (tenant) polaris_draining == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps refusing sessions to tenant {{ $labels.tenant }}."

      # Other codes are mostly the client's own doing.
      - alert: PolarisCommandsFailing
        expr: >-
          sum without (code, tenant) (rate(polaris_command_errors_total{code=~"INTERNAL|DATA_LOSS|DEADLINE_EXCEEDED"}[5m]))
          / sum without (command, tenant) (rate(polaris_commands_total[5m])) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 1% of commands on {{ $labels.instance }} fail on the device."

      - alert: PolarisConfigRefused
        expr: polaris_config_ok == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused its new config, and runs with the old one."
