# Holds the results, and gives `kubectl cp` a pod to copy them from. Its claim comes from a
# template, so deleting the kustomization leaves it, and the next run finds it again.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: meshbandit-results
spec:
  serviceName: meshbandit-results
  selector:
    matchLabels:
      app.kubernetes.io/name: meshbandit
      app.kubernetes.io/component: results
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meshbandit
        app.kubernetes.io/component: results
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: results
          image: meshbandit
          command: [sleep, infinity]
          resources:
            requests:
              cpu: 1m
              memory: 16Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: runs, mountPath: /work/runs}
  volumeClaimTemplates:
    - metadata:
        name: runs
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
