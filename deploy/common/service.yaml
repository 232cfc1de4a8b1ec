apiVersion: v1
kind: Service
metadata:
  name: backprop
spec:
  selector:
    app.kubernetes.io/component: api
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: https, port: 8080, targetPort: https}
