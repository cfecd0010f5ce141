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
# For the journal, which goes when the run is deleted. Results have a claim in results.yaml.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: meshbandit-coordinator
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
# A Job, because anything else would start a new run whenever one has ended.
apiVersion: batch/v1
kind: Job
metadata:
  name: meshbandit-coordinator
spec:
  backoffLimit: 20
  podFailurePolicy:
    rules:
      # A failed run and bad input are final. A pod that was killed or evicted resumes.
      - action: FailJob
        onExitCodes:
          operator: In
          values: [1, 2]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: meshbandit
        app.kubernetes.io/component: coordinator
    spec:
      restartPolicy: Never
      affinity:  # Two pods can share the results' volume only on one node.
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: meshbandit
                  app.kubernetes.io/component: results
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
            - --token-file=/secret/token
            - --state=/work/state
            - --join-timeout=0
            - --on-loss=wait  # Moving a pod and its volume can take minutes.
          env:
            - {name: XDG_STATE_HOME, value: /work}  # It keeps the operator's token there.
          ports:
            - name: control
              containerPort: 7400
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: results, mountPath: /work/runs}
            - {name: scenario, mountPath: /scenario, readOnly: true}
            - {name: token, mountPath: /secret, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: work
          persistentVolumeClaim:
            claimName: meshbandit-coordinator
        - name: results
          persistentVolumeClaim:
            claimName: runs-meshbandit-results-0
        - name: scenario
          configMap:
            name: meshbandit-scenario
        - name: token
          secret:
            secretName: meshbandit-token
        - name: tmp
          emptyDir: {}
