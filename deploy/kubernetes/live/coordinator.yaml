apiVersion: v1
kind: Service
metadata:
  name: meshbandit-coordinator
spec:
  selector:
    app.kubernetes.io/name: meshbandit
    app.kubernetes.io/component: coordinator
  ports:
    - name: control
      port: 7400
---
# Agents serve and learn while it is away, so it needs no second replica and no disruption budget.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: meshbandit-coordinator
spec:
  serviceName: meshbandit-coordinator
  selector:
    matchLabels:
      app.kubernetes.io/name: meshbandit
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meshbandit
        app.kubernetes.io/component: coordinator
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: coordinator
          image: meshbandit
          args:
            - coordinator
            - /scenario/scenario.toml
            - --bind=tcp://0.0.0.0:7400
            - --state=/work/state
          env:
            - name: MESHBANDIT_TOKEN
              valueFrom:
                secretKeyRef: {name: meshbandit-token, key: token}
            - name: MESHBANDIT_OPERATOR_TOKEN  # Also for commands that you run with `kubectl exec`.
              valueFrom:
                secretKeyRef: {name: meshbandit-operator-token, key: operator-token}
          ports:
            - name: control
              containerPort: 7400
          startupProbe:
            tcpSocket: {port: control}
            periodSeconds: 2
            failureThreshold: 150
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: scenario, mountPath: /scenario, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: scenario
          configMap:
            name: meshbandit-scenario
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:  # The journal and the results. The claim outlives the kustomization.
    - metadata:
        name: work
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
