apiVersion: apps/v1
kind: Deployment
metadata:
  name: tollgate
  labels: {app.kubernetes.io/name: tollgate}
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: tollgate}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tollgate}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # Longer than the policy's `drain_delay` and `drain` together.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        # So that it can write to a claimed volume.
        fsGroup: 65532
        # Otherwise each mount would let the group read the state file.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tollgate}
      containers:
        - name: tollgate
          image: tollgate:local
          args: [run, /etc/tollgate/tollgate.yaml]
          env:
            - name: ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: tollgate, key: admin-token}
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: {name: tollgate, key: redis-url}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          # None of these depends on Redis: without it a gateway still serves, and still limits.
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          # No CPU limit: throttling would add latency to every request.
          resources:
            requests: {cpu: 500m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a `subPath` mount never sees a change.
            - {name: policy, mountPath: /etc/tollgate, readOnly: true}
            - {name: state, mountPath: /var/lib/tollgate}
      volumes:
        - name: policy
          configMap: {name: tollgate}
        # For the state file of a policy without `store`. It outlives a container, but not its pod. To
        # keep it for good, run one replica with the strategy `Recreate`, and claim a volume here.
        - name: state
          emptyDir: {}
