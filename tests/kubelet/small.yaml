# Merged into every workload: the guest is small, and under emulation it is slow.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: backpropd
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: 1, memory: 1Gi}
          startupProbe: {periodSeconds: 10, timeoutSeconds: 30}
          readinessProbe: {periodSeconds: 20, timeoutSeconds: 30}
          livenessProbe: {periodSeconds: 60, timeoutSeconds: 30}
