{{- $server := .Named "metrics-server"}}
{{template "account" $server}}
rules:
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
---
{{template "delegation" $server}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: strake:metrics-reader
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [get, list, watch]}
---
apiVersion: v1
kind: Secret
metadata: {name: metrics-server}
type: kubernetes.io/tls
data: {{json .Secret}}
---
{{template "controller" $server}}
      containers:
        - name: metrics-server
          image: {{index .Images "metrics-server"}}
          args:
            - --secure-port=10250
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
            - --kubelet-preferred-address-types=InternalIP
            - --kubelet-use-node-status-port
            - --metric-resolution=15s
          ports: [{name: https, containerPort: 10250}]
          # The first figures take two scrapes. Until the pod is Ready, no namespace can be deleted.
          readinessProbe: {httpGet: {scheme: HTTPS, port: https, path: "/readyz?exclude=metric-storage-ready"}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30}
          livenessProbe: {httpGet: {scheme: HTTPS, port: https, path: /livez}, initialDelaySeconds: 30, timeoutSeconds: 5, failureThreshold: 6}
          resources: {requests: {cpu: 50m, memory: 100Mi}}
          securityContext: {{template "confined"}}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: metrics-server}}]
---
apiVersion: v1
kind: Service
metadata: {name: metrics-server}
spec:
  selector: {app.kubernetes.io/name: metrics-server}
  ports: [{name: https, port: 443, targetPort: https}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: metrics-server, namespace: {{.Namespace}}}
  caBundle: {{json (index .Secret "tls.crt")}}
