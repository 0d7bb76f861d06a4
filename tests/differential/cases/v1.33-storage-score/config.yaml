apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - name: VolumeBinding
    args:
      shape:
      - utilization: 0
        score: 10
      - utilization: 60
        score: 3
      - utilization: 100
        score: 5
