# A live mesh, with one agent for each site. application.yaml shows how an application calls it.
# docs/kubernetes.md says how to make the tokens and the key that are named below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - coordinator.yaml
  - agents.yaml
images:  # Where you pushed the images that deploy/Dockerfile builds. A new tag upgrades the mesh.
  - name: meshbandit
    newName: meshbandit
    newTag: 0.3.0
  - name: meshbandit-agent
    newName: meshbandit-agent
    newTag: 0.3.0
replicas:  # The number of sites, however many replicas your application has.
  - name: meshbandit-agent
    count: 3
secretGenerator:
  - name: meshbandit-token
    files: [token]
  - name: meshbandit-http-token
    files: [http-token]
    options:
      disableNameSuffixHash: true  # Your applications refer to it by name.
  - name: meshbandit-operator-token
    files: [operator-token]
configMapGenerator:
  - name: meshbandit-coordinator-key
    files: [coordinator-key]
  - name: meshbandit-scenario
    files: [scenario.toml]
