# Three nodes with GPUs, two NICs that all nodes reach, and workloads that claim them.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
  - cel: {expression: "device.driver == 'gpu.example.com'"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: nic.example.com}
spec:
  selectors:
  - cel: {expression: "device.driver == 'nic.example.com'"}
---
apiVersion: v1
kind: Node
metadata:
  name: large-1
  labels: {kubernetes.io/hostname: large-1}
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: large-1-gpus}
spec:
  driver: gpu.example.com
  nodeName: large-1
  pool: {name: large-1, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, attributes: {numaNode: {int: 0}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-1, attributes: {numaNode: {int: 0}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-2, attributes: {numaNode: {int: 1}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-3, attributes: {numaNode: {int: 1}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: v1
kind: Node
metadata:
  name: large-2
  labels: {kubernetes.io/hostname: large-2}
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: large-2-gpus}
spec:
  driver: gpu.example.com
  nodeName: large-2
  pool: {name: large-2, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, attributes: {numaNode: {int: 0}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-1, attributes: {numaNode: {int: 0}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-2, attributes: {numaNode: {int: 1}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-3, attributes: {numaNode: {int: 1}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: v1
kind: Node
metadata:
  name: small-1
  labels: {kubernetes.io/hostname: small-1}
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: small-1-gpus}
spec:
  driver: gpu.example.com
  nodeName: small-1
  pool: {name: small-1, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, attributes: {numaNode: {int: 0}}, capacity: {memory: {value: 24Gi}}}
  - {name: gpu-1, attributes: {numaNode: {int: 0}}, capacity: {memory: {value: 24Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: fabric}
spec:
  driver: nic.example.com
  allNodes: true
  pool: {name: fabric, generation: 1, resourceSliceCount: 1}
  devices: [{name: nic-0}, {name: nic-1}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large-pair}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.example.com
          count: 2
          selectors:
          - cel: {expression: "device.capacity['gpu.example.com'].memory.isGreaterThan(quantity('40Gi'))"}
      constraints:
      - matchAttribute: gpu.example.com/numaNode
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: notebooks}
spec:
  devices:
    requests:
    - name: gpu
      exactly: {deviceClassName: gpu.example.com}
    - name: nic
      exactly: {deviceClassName: nic.example.com}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook}
spec:
  replicas: 2
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
    spec:
      resourceClaims:
      - {name: gpus, resourceClaimName: notebooks}
      containers:
      - name: main
        image: example.com/notebook:1
        resources:
          requests: {cpu: "1", memory: 4Gi}
          claims: [{name: gpus}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: trainer}
spec:
  replicas: 4
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      resourceClaims:
      - {name: gpus, resourceClaimTemplateName: large-pair}
      containers:
      - name: main
        image: example.com/trainer:1
        resources:
          requests: {cpu: "8", memory: 32Gi}
          claims: [{name: gpus}]
