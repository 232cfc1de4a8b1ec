# Retrains one model each month, and promotes the new version if it is better on later rows. Your own pipeline
# leaves both files on a volume: see docs/retraining.md.
# Apply it in a namespace of yours that has the label backprop-client=true.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: retrain-churn
spec:
  schedule: "0 3 1 * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 86400
  jobTemplate:
    spec:
      # The training goes on in the server if this pod dies, so a second pod would publish a second version.
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          initContainers:
            - name: retrain
              image: backpropd:0.3.0
              command: [backprop]
              args: [retrain, churn, /tables/churn.csv, --tag, trigger=monthly]
              env:
                - {name: BACKPROP_SERVER, value: "backprop.backprop.svc:50051"}
                - {name: BACKPROP_TLS_CA, value: /etc/backprop/ca.pem}
                - name: BACKPROP_TOKEN
                  valueFrom:
                    secretKeyRef: {name: backprop-retrain, key: token}
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: tables, mountPath: /tables, readOnly: true}
                - {name: authority, mountPath: /etc/backprop, readOnly: true}
          containers:
            - name: promote
              image: backpropd:0.3.0
              command: [backprop]
              args: [models, promote, churn@latest, --if-better, /tables/churn-later.csv]
              env:
                - {name: BACKPROP_SERVER, value: "backprop.backprop.svc:50051"}
                - {name: BACKPROP_TLS_CA, value: /etc/backprop/ca.pem}
                - name: BACKPROP_TOKEN
                  valueFrom:
                    secretKeyRef: {name: backprop-retrain, key: admin-token}
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: tables, mountPath: /tables, readOnly: true}
                - {name: authority, mountPath: /etc/backprop, readOnly: true}
          volumes:
            - name: tables
              persistentVolumeClaim: {claimName: tables, readOnly: true}
            - name: authority
              secret:
                secretName: backprop-retrain
                items: [{key: ca.pem, path: ca.pem}]
