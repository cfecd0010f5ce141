# Your application at one site, with any number of replicas. They all call that site's one agent.
# For another site, copy this file and change the 0 in every name.
#
# kubectl apply --filename deploy/kubernetes/live/application.yaml
apiVersion: v1
kind: Service
metadata:
  name: meshbandit-site-0
spec:
  # One pod. The address outlives it, and refuses calls at once while the agent is away.
  selector:
    statefulset.kubernetes.io/pod-name: meshbandit-agent-0
  ports:
    - name: http
      port: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: application-0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: application-0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: application-0
    spec:
      automountServiceAccountToken: false
      containers:
        - name: application
          image: application  # Yours.
          env:
            - name: MESHBANDIT_URL
              value: http://meshbandit-site-0:8080
            - name: MESHBANDIT_HTTP_TOKEN
              valueFrom:
                secretKeyRef: {name: meshbandit-http-token, key: http-token}
