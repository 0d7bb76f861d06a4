apiVersion: apps/v1
kind: Deployment
metadata: {name: vsched, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: vsched}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vsched}
    spec:
      serviceAccountName: vsched
      priorityClassName: system-cluster-critical
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: vsched}
      containers:
        - name: vsched
          # No image is published: build deploy/Dockerfile, push it, and name it here.
          image: registry.example/vsched:0.1.0
          args: [run, "--listen=:10251"]  # IPv4 and IPv6
          ports:
            - {name: metrics, containerPort: 10251}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
