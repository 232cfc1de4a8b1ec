apiVersion: apps/v1
kind: Deployment
metadata:
  name: backprop-worker
spec:
  # All at once: a worker of the release before would fail a job whose files the new release wrote.
  strategy:
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 0}
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
    spec:
      containers:
        - name: backpropd
          args: [worker]
          # The CPU limit is also the number of jobs that a pod trains at one time.
          resources:
            requests: {cpu: 2, memory: 8Gi, ephemeral-storage: 21Gi}
            limits: {cpu: 2, memory: 8Gi}
      volumes:
        - name: data # files on their way to or from the bucket
          emptyDir: {sizeLimit: 20Gi}
---
# Running jobs count too, or a pod would be removed the moment it had emptied the queue.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: backprop-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: backprop-worker}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric:
          name: backprop_unfinished_jobs # recorded by ../monitoring/rules.yaml
        target: {type: AverageValue, averageValue: "2"} # a pod's jobs at one time
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backprop-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
