apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled:
      - name: ImageLocality
        weight: 40
      - name: PodTopologySpread
        weight: 40
    filter:
      enabled:
      - name: NodeVolumeLimits
      - name: VolumeRestrictions
      - name: VolumeZone
  pluginConfig:
  - name: NodeResourcesBalancedAllocation
    args:
      resources:
      - name: cpu
        weight: 1
      - name: memory
        weight: 1
      - name: nvidia.com/gpu
        weight: 1
  - name: PodTopologySpread
    args:
      defaultingType: List
      defaultConstraints:
      - maxSkew: 3
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Ignore
      - maxSkew: 3
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Ignore
- schedulerName: packer
  plugins:
    multiPoint:
      disabled:
      - name: TaintToleration
      - name: DefaultPreemption
      enabled:
      - name: InterPodAffinity
        weight: 40
      - name: NodeResourcesFit
        weight: 5
      - name: NodeResourcesBalancedAllocation
        weight: 10
    score:
      enabled:
      - name: InterPodAffinity
        weight: 5
      - name: NodeResourcesFit
        weight: 10000
      disabled:
      - name: PodTopologySpread
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: MostAllocated
        resources:
        - name: memory
          weight: 1
      ignoredResourceGroups:
      - example.com
  - name: InterPodAffinity
    args:
      hardPodAffinityWeight: 100
      ignorePreferredTermsOfExistingPods: false
- schedulerName: spreader
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: LeastAllocated
