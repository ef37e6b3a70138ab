{{- $controller := .Named "cloud-controller-manager"}}
{{template "account" $controller}}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [""], resources: [nodes/status, services/status], verbs: [update, patch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, update, patch]}
---
{{template "role" $controller}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
{{template "delegation" $controller}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cloud-controller-manager}
data:
{{- if .File.Provider.EC2}}
  # With the VPC and a subnet named, the controller need not ask the metadata service where it is.
  config: |
    [Global]
    Region = {{.Cloud.Region}}
    VPC = {{.Cloud.Network}}
    SubnetID = {{.Cloud.Subnet}}
    KubernetesClusterID = {{.File.Name}}
{{- else}}
  config: |
    data: {clusterName: "{{.File.Name}}", clusterID: "{{.ID}}", loadBalancerPlan: {{json .Cloud.LoadBalancerPlan}}}
---
apiVersion: v1
kind: Secret
metadata: {name: cloud-controller-manager}
data: {{json .Secret}}
{{- end}}
---
# It starts before the pod network, and every new node waits for it.
{{template "daemon" $controller}}
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      containers:
        - name: cloud-controller-manager
          image: {{index .Images "cloud-controller-manager"}}
          {{- if .File.Provider.UpCloud}}
          command: [cloud-controller-manager]
          {{- end}}
          env:
            # The node's own proxy, since the API's Service works only once kube-proxy runs, and until then the controller exits.
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
          {{- if .File.Provider.UpCloud}}
            - {name: UPCLOUD_API_TOKEN, valueFrom: {secretKeyRef: {name: cloud-controller-manager, key: token, optional: true}}}
            - {name: UPCLOUD_API_USER, valueFrom: {secretKeyRef: {name: cloud-controller-manager, key: username, optional: true}}}
            - {name: UPCLOUD_API_PASSWORD, valueFrom: {secretKeyRef: {name: cloud-controller-manager, key: password, optional: true}}}
            # It reads its configuration only as it starts, so another plan has to change the pod.
            - {name: STRAKE_LOAD_BALANCER_PLAN, value: {{json .Cloud.LoadBalancerPlan}}}
          {{- end}}
          args:
            - --cloud-provider={{if .File.Provider.EC2}}aws{{else}}upcloud{{end}}
            - --cloud-config=/config/config
            - --cluster-name={{.File.Name}}
            - --configure-cloud-routes=false
            - --leader-elect-resource-namespace={{.Namespace}}
            - --bind-address=127.0.0.1
          readinessProbe: {httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10258, path: /healthz}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30}
          resources: {requests: {cpu: 50m, memory: 64Mi}}
          securityContext: {{template "confined"}}
          volumeMounts: [{name: config, mountPath: /config, readOnly: true}]
      volumes: [{name: config, configMap: {name: cloud-controller-manager}}]
