# Optional routes from your Gateway to either overlay. They need the ConfigMap backprop-ca: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: backprop
resources:
  - routes.yaml
