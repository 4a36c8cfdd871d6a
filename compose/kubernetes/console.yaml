apiVersion: apps/v1
kind: Deployment
metadata:
  name: postrider-console
  labels: &labels { app.kubernetes.io/component: console }
spec:
  replicas: 1
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: console
          image: postrider
          # Behind an Ingress, add --allow-host with its name.
          args: [console, --listen, "0.0.0.0:8642", --log-format, json]
          envFrom: [secretRef: { name: postrider-console }]
          ports: [{ name: http, containerPort: 8642 }]
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: postrider-console
spec:
  selector: { app.kubernetes.io/component: console }
  ports: [{ name: http, port: 8642, targetPort: http }]
