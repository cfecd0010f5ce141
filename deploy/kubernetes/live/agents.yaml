# Each agent is a site, so this balances nothing. It gives each pod a name: site-0 answers at
# http://meshbandit-agent-0.meshbandit-agent:8080.
apiVersion: v1
kind: Service
metadata:
  name: meshbandit-agent
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # Else resolvers cache the name's absence during a restart.
  selector:
    app.kubernetes.io/name: meshbandit
    app.kubernetes.io/component: agent
  ports:
    - name: http
      port: 8080
    - name: mesh
      port: 7401
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: meshbandit-agent
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: meshbandit
      app.kubernetes.io/component: agent
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: meshbandit-agent
spec:
  serviceName: meshbandit-agent
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate  # One site at a time, each once the one before has been ready for a while.
  minReadySeconds: 5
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
          image: meshbandit-agent
          args:
            - --join=tcp://meshbandit-coordinator:7400
            - --site=site-$(INDEX)
            - --bind=tcp://0.0.0.0:7401
            - --http=0.0.0.0:8080
            - --token-file=/secret/token
            - --http-token-file=/secret/http-token
            - --state=/state
            - --join-timeout=0
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: MESHBANDIT_COORDINATOR_KEY
              valueFrom:
                configMapKeyRef: {name: meshbandit-coordinator-key, key: coordinator-key}
          ports:
            - name: http
              containerPort: 8080
            - name: mesh
              containerPort: 7401
          # /healthz says whether it can choose. One that is cut off from the mesh still can, so a
          # fault elsewhere restarts nothing. It needs the coordinator only for its very first start.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tokens, mountPath: /secret, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tokens
          projected:
            sources:
              - secret: {name: meshbandit-token}
              - secret: {name: meshbandit-http-token}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:  # The claims outlive the kustomization, so applying it again resumes.
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 5Gi
