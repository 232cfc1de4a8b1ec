# Nothing in or out, but for what another policy allows. The kubelet's probes are always let in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: backprop-closed
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: backprop
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              backprop-monitor: "true"
      ports:
        - port: https
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: backprop-clients
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: api
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              backprop-client: "true"
      ports:
        - port: grpc
        - port: https
