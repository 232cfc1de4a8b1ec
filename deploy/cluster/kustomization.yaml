# API replicas and workers on your PostgreSQL, S3 and Temporal. They wait for the Secrets backprop-tokens,
# backprop-tls and backprop-backend: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: backprop
resources:
  - api.yaml
  - worker.yaml
  - network-policy.yaml
components:
  - ../common
patches:
  - path: backend.yaml
    target:
      kind: Deployment
images:
  - name: backpropd
    newTag: 0.3.0
configMapGenerator:
  - name: backprop-settings
    literals:
      # The API admits jobs by this, so it follows the workers' memory and not its own.
      - BACKPROPD_MAX_JOB_MEMORY_BYTES=6442450944 # 6 GiB
      # These share an API replica's 4 GiB.
      - BACKPROPD_MAX_UPLOAD_BYTES=1073741824 # 1 GiB
      - BACKPROPD_MAX_CACHE_BYTES=536870912 # 512 MiB
      # With the uploads that are being read, this must fit the scratch volume in api.yaml.
      - BACKPROPD_MAX_SCRATCH_BYTES=4294967296 # 4 GiB
