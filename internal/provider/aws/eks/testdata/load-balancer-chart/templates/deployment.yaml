{{- $tags := list}}
{{- range $key, $value := .Values.vpcTags}}{{$tags = append $tags (print $key "=" $value)}}{{end}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{.Values.fullnameOverride}}
  labels: {app.kubernetes.io/instance: {{.Release.Name}}}
spec:
  selector: {matchLabels: {app: controller}}
  template:
    metadata: {labels: {app: controller}}
    spec:
      serviceAccountName: {{.Values.fullnameOverride}}
      containers:
        - name: controller
          image: sandbox.invalid/controller
          args:
            - --cluster-name={{.Values.clusterName}}
            - --aws-region={{.Values.region}}
            - --aws-vpc-tags={{join "," $tags}}
