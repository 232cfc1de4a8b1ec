apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: backprop
spec:
  replicas: 1 # a second would have a store of its own; to grow, move to `cluster`
  serviceName: backprop
  selector:
    matchLabels:
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        app.kubernetes.io/component: api
    spec:
      containers:
        - name: backpropd
          args: [serve]
          env:
            - {name: BACKPROPD_LISTEN, value: "0.0.0.0:50051"}
          ports:
            - {name: grpc, containerPort: 50051}
          # The CPU limit is also the number of jobs that train at one time.
          resources:
            requests: {cpu: 2, memory: 8Gi}
            limits: {cpu: 2, memory: 8Gi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 50Gi
