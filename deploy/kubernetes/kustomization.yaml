# kubectl create secret generic tollgate \
#   --from-literal=admin-token="$(openssl rand -hex 24)" --from-literal=redis-url=redis://redis:6379
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - configmap.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  # Build deploy/Dockerfile, push it where your cluster can pull it, and say where with `newName`.
  - name: tollgate
    newTag: local
