apiVersion: apps/v1
kind: Deployment
metadata: {name: sleeper}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: sleeper}}
  template:
    metadata: {labels: {app: sleeper}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: sleep, image: "{{ .Values.image }}", command: [sleep, "9999"]}]
