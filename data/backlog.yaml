# Two racks of GPU nodes, two of Kueue's queues, and the jobs that wait in them.
apiVersion: v1
kind: Node
metadata:
  name: gpu-11
  labels: {kubernetes.io/hostname: gpu-11, example.com/block: b1, example.com/rack: r1, pool: gpu}
status:
  allocatable: {cpu: "96", memory: 768Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-12
  labels: {kubernetes.io/hostname: gpu-12, example.com/block: b1, example.com/rack: r1, pool: gpu}
status:
  allocatable: {cpu: "96", memory: 768Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-21
  labels: {kubernetes.io/hostname: gpu-21, example.com/block: b1, example.com/rack: r2, pool: gpu}
status:
  allocatable: {cpu: "96", memory: 768Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-22
  labels: {kubernetes.io/hostname: gpu-22, example.com/block: b1, example.com/rack: r2, pool: gpu}
status:
  allocatable: {cpu: "96", memory: 768Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-23
  labels: {kubernetes.io/hostname: gpu-23, example.com/block: b1, example.com/rack: r2, pool: gpu}
status:
  allocatable: {cpu: "96", memory: 768Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: hall}
spec:
  levels: [{nodeLabel: example.com/block}, {nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: gpu}
spec: {nodeLabels: {pool: gpu}, topologyName: hall}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, nvidia.com/gpu]
    flavors:
    - name: gpu
      resources: [{name: cpu, nominalQuota: 192}, {name: nvidia.com/gpu, nominalQuota: 16}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: vision}
spec: {clusterQueue: vision}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: speech}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, nvidia.com/gpu]
    flavors:
    - name: gpu
      resources: [{name: cpu, nominalQuota: 288}, {name: nvidia.com/gpu, nominalQuota: 24}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus, namespace: speech}
spec: {clusterQueue: speech}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/finetune:1
        resources:
          limits: {cpu: "64", nvidia.com/gpu: "8"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  suspend: true
  parallelism: 4
  completions: 4
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/sweep:1
        resources:
          limits: {cpu: "8", nvidia.com/gpu: "1"}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
  namespace: speech
  labels: {kueue.x-k8s.io/queue-name: gpus}
spec:
  suspend: true
  replicatedJobs:
  - name: workers
    template:
      spec:
        parallelism: 4
        completions: 4
        template:
          metadata:
            annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: example.com/pretrain:1
              resources:
                limits: {cpu: "48", nvidia.com/gpu: "6"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  namespace: speech
  labels: {kueue.x-k8s.io/queue-name: gpu}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: example.com/evaluate:1
        resources:
          limits: {cpu: "8", nvidia.com/gpu: "1"}
