# For `promtool test rules`. In each case daemon a is in trouble, and daemon b is not.
rule_files:
  - alerts.yaml

tests:
  - name: PolarisDaemonDown
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="fpga/polarisd"}', values: 1 0x10}
      - {series: 'up{instance="b", job="fpga/polarisd"}', values: 1x11}
      - {series: 'up{instance="c", job="node"}', values: 0x11}
    alert_rule_test:
      - {eval_time: 5m, alertname: PolarisDaemonDown, exp_alerts: []}
      - eval_time: 7m
        alertname: PolarisDaemonDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, job: fpga/polarisd}
            exp_annotations: {summary: "a does not answer."}

  - name: PolarisNoDevice
    interval: 1m
    input_series:
      - {series: 'polaris_ready{instance="a"}', values: 0x10}
      - {series: 'polaris_ready{instance="b"}', values: 0x10}
      - {series: 'polaris_draining{instance="a"}', values: 0x10}
      - {series: 'polaris_draining{instance="b"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: PolarisNoDevice, exp_alerts: []}
      - eval_time: 6m
        alertname: PolarisNoDevice
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a has no device that works."}

  - name: PolarisDeviceDown
    interval: 1m
    input_series:
      - {series: 'polaris_device_up{instance="a", device="0000:3b:00.1"}', values: 0x5}
      - {series: 'polaris_device_up{instance="b", device="0000:3b:00.1"}', values: 0 1x4}
    alert_rule_test:
      - {eval_time: 1m, alertname: PolarisDeviceDown, exp_alerts: []}
      - eval_time: 3m
        alertname: PolarisDeviceDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "0000:3b:00.1"}
            exp_annotations: {summary: "0000:3b:00.1 of a does not work."}

  - name: PolarisDeviceLostMemory
    interval: 1m
    input_series:
      - {series: 'polaris_device_losses_total{instance="a", device="0000:3b:00.1"}', values: 0 0 1x30}
      - {series: 'polaris_device_losses_total{instance="b", device="0000:3b:00.1"}', values: 3x32}
    alert_rule_test:
      - {eval_time: 20m, alertname: PolarisDeviceLostMemory, exp_alerts: []}
      - eval_time: 3m
        alertname: PolarisDeviceLostMemory
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "0000:3b:00.1"}
            exp_annotations: {summary: "0000:3b:00.1 of a failed, and lost the buffers on it."}

  - name: PolarisKernelHung
    interval: 1m
    input_series:
      - {series: 'polaris_hung_compute_units{instance="a", device="0000:3b:00.1"}', values: 0 1x5}
      - {series: 'polaris_hung_compute_units{instance="b", device="0000:3b:00.1"}', values: 0x6}
    alert_rule_test:
      - {eval_time: 1m, alertname: PolarisKernelHung, exp_alerts: []}
      - eval_time: 3m
        alertname: PolarisKernelHung
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "0000:3b:00.1"}
            exp_annotations: {summary: "A kernel hangs on 0000:3b:00.1 of a."}

  - name: PolarisReprogrammingFailed
    interval: 1m
    input_series:
      - {series: 'polaris_reprogramming_failures_total{instance="a", device="0000:3b:00.1"}', values: 0 0 1x30}
      - {series: 'polaris_reprogramming_failures_total{instance="b", device="0000:3b:00.1"}', values: 3x32}
    alert_rule_test:
      - {eval_time: 20m, alertname: PolarisReprogrammingFailed, exp_alerts: []}
      - eval_time: 3m
        alertname: PolarisReprogrammingFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "0000:3b:00.1"}
            exp_annotations: {summary: "0000:3b:00.1 of a failed to load an xclbin."}

  - name: PolarisReprogrammingOften
    interval: 1m
    input_series:
      - {series: 'polaris_reprogramming_seconds_total{instance="a", device="0000:3b:00.1"}', values: 0+9x40}
      - {series: 'polaris_reprogramming_seconds_total{instance="b", device="0000:3b:00.1"}', values: 0+3x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: PolarisReprogrammingOften, exp_alerts: []}
      - eval_time: 30m
        alertname: PolarisReprogrammingOften
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "0000:3b:00.1"}
            exp_annotations: {summary: "0000:3b:00.1 of a spends over 10% of its time on reprogramming."}

  - name: PolarisCardHot
    interval: 1m
    input_series:
      - {series: 'polaris_device_temperature_celsius{instance="a", device="0000:3b:00.1"}', values: 91x5}
      - {series: 'polaris_device_temperature_celsius{instance="b", device="0000:3b:00.1"}', values: 85x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: PolarisCardHot, exp_alerts: []}
      - eval_time: 3m
        alertname: PolarisCardHot
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: "0000:3b:00.1"}
            exp_annotations: {summary: "0000:3b:00.1 of a is at 91 °C."}

  - name: PolarisHostMemoryNearlyFull
    interval: 1m
    input_series:
      - {series: 'polaris_host_memory_bytes{instance="a"}', values: 95x20}
      - {series: 'polaris_host_memory_bytes{instance="b"}', values: 85x20}
      - {series: 'polaris_host_memory_limit_bytes{instance="a"}', values: 100x20}
      - {series: 'polaris_host_memory_limit_bytes{instance="b"}', values: 100x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PolarisHostMemoryNearlyFull, exp_alerts: []}
      - eval_time: 16m
        alertname: PolarisHostMemoryNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Buffers take over 90% of --host_memory on a."}

  - name: PolarisTenantNearQuota
    interval: 1m
    input_series:
      - {series: 'polaris_tenant_memory_bytes{instance="a", tenant="vision"}', values: 95x20}
      - {series: 'polaris_tenant_memory_bytes{instance="b", tenant="vision"}', values: 85x20}
      - {series: 'polaris_tenant_memory_quota_bytes{instance="a", tenant="vision"}', values: 100x20}
      - {series: 'polaris_tenant_memory_quota_bytes{instance="b", tenant="vision"}', values: 100x20}
      - {series: 'polaris_tenant_memory_bytes{instance="a", tenant="unlimited"}', values: 999x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PolarisTenantNearQuota, exp_alerts: []}
      - eval_time: 16m
        alertname: PolarisTenantNearQuota
        exp_alerts:
          - exp_labels: {severity: info, instance: a, tenant: vision}
            exp_annotations: {summary: "Tenant vision holds over 90% of its memory quota on a."}

  - name: PolarisSessionsRefused
    interval: 1m
    input_series:
      - {series: 'polaris_sessions_refused_total{instance="a", tenant="vision"}', values: 0+1x20}
      - {series: 'polaris_sessions_refused_total{instance="b", tenant="vision"}', values: 0+1x20}
      - {series: 'polaris_draining{instance="a"}', values: 0x20}
      - {series: 'polaris_draining{instance="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: PolarisSessionsRefused, exp_alerts: []}
      - eval_time: 15m
        alertname: PolarisSessionsRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, tenant: vision}
            exp_annotations: {summary: "a keeps refusing sessions to tenant vision."}

  - name: PolarisSessionsRefused at the quota, though no client asks
    interval: 1m
    input_series:
      - {series: 'polaris_sessions{instance="a", tenant="full"}', values: 8x20}
      - {series: 'polaris_sessions{instance="a", tenant="below"}', values: 7x20}
      - {series: 'polaris_sessions{instance="a", tenant="briefly"}', values: 8x7 7 8x11}
      - {series: 'polaris_sessions{instance="a", tenant="asks"}', values: 8x20}
      - {series: 'polaris_sessions{instance="b", tenant="full"}', values: 8x20}
      - {series: 'polaris_tenant_session_quota{instance="a", tenant="full"}', values: 8x20}
      - {series: 'polaris_tenant_session_quota{instance="a", tenant="below"}', values: 8x20}
      - {series: 'polaris_tenant_session_quota{instance="a", tenant="briefly"}', values: 8x20}
      - {series: 'polaris_tenant_session_quota{instance="a", tenant="asks"}', values: 8x20}
      - {series: 'polaris_tenant_session_quota{instance="b", tenant="full"}', values: 8x20}
      - {series: 'polaris_sessions_refused_total{instance="a", tenant="full"}', values: 0x20}
      - {series: 'polaris_sessions_refused_total{instance="a", tenant="asks"}', values: 0x5 1+1x14}
      - {series: 'polaris_draining{instance="a"}', values: 0x20}
      - {series: 'polaris_draining{instance="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: PolarisSessionsRefused, exp_alerts: []}
      - eval_time: 15m
        alertname: PolarisSessionsRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, tenant: full}
            exp_annotations: {summary: "a keeps refusing sessions to tenant full."}
          - exp_labels: {severity: warning, instance: a, tenant: asks}
            exp_annotations: {summary: "a keeps refusing sessions to tenant asks."}

  - name: PolarisCommandsFailing
    interval: 1m
    input_series:
      - {series: 'polaris_commands_total{instance="a", tenant="vision", command="run_kernel"}', values: 0+100x20}
      - {series: 'polaris_commands_total{instance="b", tenant="vision", command="run_kernel"}', values: 0+100x20}
      - {series: 'polaris_command_errors_total{instance="a", tenant="vision", code="INTERNAL"}', values: 0+2x20}
      - {series: 'polaris_command_errors_total{instance="b", tenant="vision", code="INTERNAL"}', values: 0x20}
      - {series: 'polaris_command_errors_total{instance="a", tenant="vision", code="INVALID_ARGUMENT"}', values: 0x20}
      - {series: 'polaris_command_errors_total{instance="b", tenant="vision", code="INVALID_ARGUMENT"}', values: 0+50x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: PolarisCommandsFailing, exp_alerts: []}
      - eval_time: 15m
        alertname: PolarisCommandsFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Over 1% of commands on a fail on the device."}

  - name: PolarisConfigRefused
    interval: 1m
    input_series:
      - {series: 'polaris_config_ok{instance="a"}', values: 0x10}
      - {series: 'polaris_config_ok{instance="b"}', values: 0 0 1x8}
    alert_rule_test:
      - {eval_time: 4m, alertname: PolarisConfigRefused, exp_alerts: []}
      - eval_time: 6m
        alertname: PolarisConfigRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused its new config, and runs with the old one."}
