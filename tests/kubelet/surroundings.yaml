# What a real cluster would have: volumes, and an application's namespace with a pod that calls us.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: data}
    spec:
      capacity: {storage: 50Gi}
      accessModes: [ReadWriteOnce]
      local: {path: /volumes/data}
      nodeAffinity: &any-node
        required:
          nodeSelectorTerms:
            - matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: tables}
    spec:
      capacity: {storage: 1Gi}
      accessModes: [ReadWriteOnce]
      local: {path: /volumes/tables}
      nodeAffinity: *any-node
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: app
      labels: {pod-security.kubernetes.io/enforce: restricted}
  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: client, namespace: app}
    automountServiceAccountToken: false
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: tables, namespace: app}
    spec:
      accessModes: [ReadWriteOnce]
      volumeName: tables
      resources: {requests: {storage: 1Gi}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: client, namespace: app}
    spec:
      serviceAccountName: client
      securityContext:
        runAsNonRoot: true
        runAsUser: 10002
        runAsGroup: 10002
        fsGroup: 10002
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: client
          image: localhost/backpropd:tested
          command: [sleep, infinity]
          workingDir: /tables
          env:
            - {name: BACKPROP_SERVER, value: "backprop.backprop.svc:50051"}
            - {name: BACKPROP_TLS_CA, value: /etc/backprop/ca.pem}
            - {name: BACKPROP_TOKEN, valueFrom: {secretKeyRef: {name: client, key: token}}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tables, mountPath: /tables}
            - {name: secret, mountPath: /etc/backprop}
      volumes:
        - {name: tables, persistentVolumeClaim: {claimName: tables}}
        - {name: secret, secret: {secretName: client}}
