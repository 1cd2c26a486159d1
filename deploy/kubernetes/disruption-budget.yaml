apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tollgate
  labels: {app.kubernetes.io/name: tollgate}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tollgate}
