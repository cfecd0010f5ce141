# One run with a horizon. live/ has a mesh that stays up.
#
# openssl rand -hex 16 > deploy/kubernetes/token
# kubectl apply --kustomize deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - coordinator.yaml
  - agents.yaml
  - results.yaml
images:
  - name: meshbandit
    newName: meshbandit  # Where you pushed the image that deploy/Dockerfile builds.
    newTag: 0.3.0
replicas:
  - name: meshbandit-agent
    count: 8
secretGenerator:
  - name: meshbandit-token
    files: [token]
configMapGenerator:
  - name: meshbandit-scenario
    files: [scenario.toml]  # Add the tables and graphs that it names.
