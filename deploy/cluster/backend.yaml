# Merged into both Deployments.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: backpropd
          envFrom:
            - configMapRef:
                name: backprop-settings
            - secretRef:
                name: backprop-backend
          volumeMounts:
            - {name: backend-files, mountPath: /etc/backprop/backend, readOnly: true}
      volumes:
        - name: backend-files # authorities, client certificates and keys for the three services
          secret: {secretName: backprop-backend-files, optional: true, defaultMode: 288}
