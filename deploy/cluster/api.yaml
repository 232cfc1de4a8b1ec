apiVersion: apps/v1
kind: Deployment
metadata:
  name: backprop-api
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        app.kubernetes.io/component: api
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: api
      containers:
        - name: backpropd
          args: [serve]
          env:
            - {name: BACKPROPD_LISTEN, value: "0.0.0.0:50051"}
            - {name: BACKPROPD_DRAIN_DELAY_SECONDS, value: "10"}
          ports:
            - {name: grpc, containerPort: 50051}
          # Small predictions run on one core, so that is what the autoscaler measures against.
          resources:
            requests: {cpu: 1, memory: 4Gi, ephemeral-storage: 33Gi}
            limits: {cpu: 2, memory: 4Gi}
      volumes:
        - name: data # uploads that wait or are being read; docs/operations.md adds them up
          emptyDir: {sizeLimit: 32Gi}
---
# A gRPC connection stays with one pod. Through this name, a client connects to them all.
apiVersion: v1
kind: Service
metadata:
  name: backprop-headless
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/component: api
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: backprop-api
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: backprop-api}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backprop-api
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: api
