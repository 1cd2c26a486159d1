# The gateways reload a change once the kubelet has brought it to their volume. No pod restarts.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tollgate
  labels: {app.kubernetes.io/name: tollgate}
data:
  tollgate.yaml: |
    listen: ":8080"
    upstream: http://api:80
    store:
      url: ${REDIS_URL}
      gateways: 3                  # for a pod that starts while Redis is down

    # Without this, all clients that come through an ingress controller share its address.
    # Narrow it to that controller's addresses if other pods are not to be believed.
    trusted_proxies: [private]

    admin:
      listen: ":9090"
      token: ${ADMIN_TOKEN}

    server:
      drain_delay: 10s             # still accepting, while the pod leaves the Service
      drain: 30s

    limits:
      flood: {rate: 50/s, burst: 100}
      api: 1000/min
    always: [flood, api]
