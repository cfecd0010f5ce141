apiVersion: v1
kind: Service
metadata:
  name: meshbandit-agent
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: meshbandit
    app.kubernetes.io/component: agent
  ports:
    - name: mesh
      port: 7401
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: meshbandit-agent
spec:
  serviceName: meshbandit-agent
  podManagementPolicy: Parallel
  # A journal belongs to one run. One that was left behind would keep its agent out of the next.
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Delete
    whenScaled: Delete
  selector:
    matchLabels:
      app.kubernetes.io/name: meshbandit
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meshbandit
        app.kubernetes.io/component: agent
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: meshbandit
          args:
            - agent
            - --join=tcp://meshbandit-coordinator:7400
            - --bind=tcp://0.0.0.0:7401
            - --token-file=/secret/token
            - --state=/state
            - --join-timeout=0  # After a run the container restarts, and waits for the next.
          ports:
            - name: mesh
              containerPort: 7401
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: token, mountPath: /secret, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: token
          secret:
            secretName: meshbandit-token
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
