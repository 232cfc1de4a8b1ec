# Change the ports if yours differ, and narrow them with `to` where you know the addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: backprop-backend
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: backprop
  policyTypes: [Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5432, protocol: TCP} # PostgreSQL
        - {port: 443, protocol: TCP} # S3
        - {port: 7233, protocol: TCP} # Temporal
    - to: # the agent of EKS Pod Identity, which gives the pod its role's keys
        - ipBlock: {cidr: 169.254.170.23/32}
        - ipBlock: {cidr: "fd00:ec2::23/128"}
      ports:
        - {port: 80, protocol: TCP}
