# Replicas with the small models, on CPUs.
apiVersion: v1
kind: Service
metadata: {name: maskworld}
spec:
  selector: {app.kubernetes.io/name: maskworld}
  ports: [{name: http, port: 8000, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: maskworld}
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: maskworld}
  template:
    metadata: {labels: *labels}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set MASKWORLD_PORT to the service's address.
      terminationGracePeriodSeconds: 75
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: server
          image: maskworld:cpu
          env:
            - name: MASKWORLD_API_KEY
              valueFrom: {secretKeyRef: {name: maskworld, key: api-keys}}
            - name: VALKEY_PASSWORD
              valueFrom: {secretKeyRef: {name: maskworld, key: valkey-password}}
            - {name: MASKWORLD_STORE, value: "redis://:$(VALKEY_PASSWORD)@maskworld-valkey:6379"}
            - {name: OMP_NUM_THREADS, value: "2"}
          ports: [{name: http, containerPort: 8000}]
          startupProbe: # A large model may take minutes to download and load.
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}} # Until the service has stopped sending.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: maskworld}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: maskworld}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: maskworld}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: maskworld}
