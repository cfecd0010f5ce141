# The live mesh of ../live, with your application in each agent's pod. It calls localhost:8080.
# As a sidecar, the agent is ready before the application starts, and stops after it.
#
# kubectl apply --kustomize deploy/kubernetes/sidecar
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../live
images:
  - name: application
    newName: application  # Your image.
patches:
  - target: {kind: StatefulSet, name: meshbandit-agent}
    patch: |-
      - {op: move, from: /spec/template/spec/containers, path: /spec/template/spec/initContainers}
      - {op: add, path: /spec/template/spec/initContainers/0/restartPolicy, value: Always}
      - op: add
        path: /spec/template/spec/containers
        value:
          - name: application
            image: application
            env:
              - name: MESHBANDIT_HTTP_TOKEN
                valueFrom:
                  secretKeyRef: {name: meshbandit-http-token, key: http-token}
