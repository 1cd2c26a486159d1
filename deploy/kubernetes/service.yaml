# The admin port is left out. Reach it with `kubectl port-forward deployment/tollgate 9090`.
apiVersion: v1
kind: Service
metadata:
  name: tollgate
  labels: {app.kubernetes.io/name: tollgate}
spec:
  selector: {app.kubernetes.io/name: tollgate}
  ports:
    - {name: http, port: 80, targetPort: http}
