# A pod template that leaves out, or spells in its own way, what the API server fills in or rewrites.
metadata:
  creationTimestamp: null
  labels: {app: web}
  annotations: {}
spec:
  serviceAccountName: web
  hostNetwork: false
  nodeSelector: {}
  tolerations: [{key: spot, operator: Exists, value: ""}]
  imagePullSecrets: []
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]
  initContainers:
    - {name: proxy, image: "registry.example:5000/proxy", restartPolicy: Always}
  containers:
    - name: main
      image: app:1.2
      securityContext: {runAsUser: 0, allowPrivilegeEscalation: false}
      resources:
        requests: {cpu: 0.5, memory: 1024Mi}
        limits: {cpu: 1000m, memory: 2e9}
      ports: [{containerPort: 80, name: http}]
      env:
        - {name: MODE, value: plain}
        - {name: EMPTY, value: ""}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
        - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1024Ki}}}
      livenessProbe: {httpGet: {port: http}, initialDelaySeconds: 0}
      readinessProbe: {grpc: {port: 81}, periodSeconds: 5}
      startupProbe: {exec: {command: ["true"]}}
      lifecycle: {preStop: {httpGet: {port: 80}}}
      volumeMounts: [{name: scratch, mountPath: /tmp, readOnly: false}]
    - {name: latest, image: "app:latest", resources: {limits: {cpu: 1}}, securityContext: {}}
    - {name: pinned, image: "app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
  volumes:
    - {name: scratch, emptyDir: {sizeLimit: 0.5Gi}}
    - {name: bare}
    - {name: host, hostPath: {path: /var/log}}
    - {name: settings, configMap: {name: web}}
    - {name: keys, secret: {secretName: web}}
    - {name: own, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
    - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
    - {name: disk, azureDisk: {diskName: d, diskURI: "https://example.com/d.vhd"}}
    - {name: block, rbd: {monitors: [m], image: i}}
    - {name: target, iscsi: {targetPortal: p, iqn: "iqn.2001-04.com.example:storage", lun: 0}}
    - name: data
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}}
