# The Gateway needs an HTTPS listener for both hosts that allows routes from this namespace.
# They are two, since a Gateway may accept only one kind of route for a host.
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: backprop
spec:
  parentRefs:
    - {name: gateway, namespace: gateway, sectionName: https}
  hostnames: [backprop-grpc.example.com]
  rules:
    - backendRefs:
        - {name: backprop, port: 50051}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: backprop
spec:
  parentRefs:
    - {name: gateway, namespace: gateway, sectionName: https}
  hostnames: [backprop.example.com]
  rules:
    - backendRefs:
        - {name: backprop, port: 8080}
      timeouts:
        request: 0s # none, since an upload takes as long as it takes
---
# The pods serve only TLS.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  name: backprop
spec:
  targetRefs:
    - {group: "", kind: Service, name: backprop}
  validation:
    hostname: backprop.backprop.svc
    caCertificateRefs:
      - {group: "", kind: ConfigMap, name: backprop-ca}
