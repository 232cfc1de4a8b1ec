# What `standalone` and `cluster` share.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - namespace.yaml
  - service.yaml
  - network-policy.yaml
patches:
  - path: pod.yaml
    target:
      kind: StatefulSet|Deployment
labels:
  - pairs:
      app.kubernetes.io/name: backprop
    includeSelectors: true
