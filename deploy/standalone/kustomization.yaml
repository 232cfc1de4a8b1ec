# One pod and its volume. It waits for the Secrets backprop-tokens and backprop-tls: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: backprop
resources:
  - server.yaml
components:
  - ../common
patches:
  # There is no other pod to go to. On a full disk this one is not ready, yet it predicts, and lets users delete.
  - target: {kind: Service}
    patch: '[{"op": "add", "path": "/spec/publishNotReadyAddresses", "value": true}]'
images:
  - name: backpropd
    newTag: 0.3.0
configMapGenerator:
  - name: backprop-settings
    literals:
      # These share the pod's 8 GiB.
      - BACKPROPD_MAX_JOB_MEMORY_BYTES=4294967296 # 4 GiB
      - BACKPROPD_MAX_UPLOAD_BYTES=1073741824 # 1 GiB
      - BACKPROPD_MAX_CACHE_BYTES=536870912 # 512 MiB
