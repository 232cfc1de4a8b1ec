# Merged into every workload.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      serviceAccountName: backprop
      # A Service named backpropd or backprop-server would otherwise set variables that we read.
      enableServiceLinks: false
      # More than BACKPROPD_DRAIN_DELAY_SECONDS and BACKPROPD_DRAIN_SECONDS together.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: backpropd
          image: backpropd
          envFrom:
            - configMapRef:
                name: backprop-settings
          env:
            - {name: BACKPROPD_DATA_DIR, value: /data/backprop}
            - {name: BACKPROPD_HTTP_LISTEN, value: "0.0.0.0:8080"}
            - {name: BACKPROPD_TOKENS_FILE, value: /etc/backprop/tokens/tokens}
            - {name: BACKPROPD_TLS_CERT, value: /etc/backprop/tls/tls.crt}
            - {name: BACKPROPD_TLS_KEY, value: /etc/backprop/tls/tls.key}
            - {name: BACKPROPD_DRAIN_SECONDS, value: "30"}
          ports:
            - {name: https, containerPort: 8080}
          # Over HTTPS, since gRPC probes cannot do TLS. A start may have to migrate, or to compile the engine.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 300
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/backprop/tokens, readOnly: true}
            - {name: tls, mountPath: /etc/backprop/tls, readOnly: true}
      # A Secret's files belong to root and to the fsGroup. Mode 288 is 0440.
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        - name: tokens
          secret: {secretName: backprop-tokens, defaultMode: 288}
        - name: tls
          secret: {secretName: backprop-tls, defaultMode: 288}
