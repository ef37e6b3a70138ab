{{- /* account NAME: a ServiceAccount, bound to the ClusterRole strake:NAME. */}}
{{- define "account"}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{.Name}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "strake:{{.Name}}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "strake:{{.Name}}"}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: {{.Namespace}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "strake:{{.Name}}"}
{{- end}}

{{- /* role NAME: the start of a Role for that account. */}}
{{- define "role"}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{.Name}}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{.Name}}}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: {{.Namespace}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{.Name}}}
{{- end}}

{{- /* A server that leaves the checking of its callers to the API server needs these two. */}}
{{- define "delegation"}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "strake:{{.Name}}:auth-delegator"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: {{.Namespace}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "strake:{{.Name}}:auth-reader", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: {{.Namespace}}}]
{{- end}}

{{- /* controller NAME: a Deployment of one pod on a control plane, up to the pod's own settings. */}}
{{- define "controller"}}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{.Name}}}
spec:
  replicas: 1
  {{- if .Exclusive}}
  strategy: {type: Recreate}
  {{- end}}
  selector: {matchLabels: {app.kubernetes.io/name: {{.Name}}}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{.Name}}}
      annotations: {{json .PodAnnotations}}
    spec:
      serviceAccountName: {{.Name}}
      priorityClassName: system-cluster-critical
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: {{json .Tolerations}}
{{- end}}

{{- /* daemon NAME: a DaemonSet in the host's network, up to the pod's own settings. */}}
{{- define "daemon"}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{.Name}}}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: {{.Name}}}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{.Name}}}
      annotations: {{json .Restart}}
    spec:
      serviceAccountName: {{.Name}}
      priorityClassName: system-node-critical
      hostNetwork: true
      tolerations: [{operator: Exists}]
{{- end}}

{{- define "confined" -}}
{runAsNonRoot: true, runAsUser: 65534, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
{{- end}}

{{- define "small" -}}
{requests: {cpu: 10m, memory: 32Mi}}
{{- end}}

{{- /* class NAME: a StorageClass, up to its provisioner. */}}
{{- define "class"}}
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{.Name}}
  annotations:
    storageclass.kubernetes.io/is-default-class: "{{.DefaultClass}}"
    {{- if not .File.OnCloud}}
    # Unlike a hostPath volume, a local one follows a pod's fsGroup.
    defaultVolumeType: local
    {{- end}}
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
{{- end}}
