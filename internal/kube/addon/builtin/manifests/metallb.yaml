{{- /* MetalLB watches all of its kinds, so each has to exist. Only pools and layer 2 are set up here. */}}
{{- range $plural, $kind := .MetalLBKinds}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: {{$plural}}.metallb.io}
spec:
  group: metallb.io
  scope: Namespaced
  names: {kind: {{$kind}}, plural: {{$plural}}}
  versions:
    - name: v1beta1
      served: true
      storage: {{ne $kind "BGPPeer"}}
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    {{- if eq $kind "BGPPeer"}}
    - {name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
    {{- end}}
---
{{- end}}
{{- $controller := .Named "metallb-controller"}}
{{- $speaker := .Named "metallb-speaker"}}
{{template "account" $controller}}
rules:
  - {apiGroups: [""], resources: [services, namespaces, nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services/status], verbs: [update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [metallb.io], resources: [configurationstates, configurationstates/status], verbs: ["*"]}
---
{{template "role" $controller}}
rules:
  - {apiGroups: [""], resources: [pods, secrets, configmaps], verbs: [get, list, watch]}
  - {apiGroups: [metallb.io], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [metallb.io], resources: [ipaddresspools/status], verbs: [update]}
---
{{template "account" $speaker}}
rules:
  - {apiGroups: [""], resources: [services, namespaces, nodes], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [metallb.io], resources: [configurationstates, configurationstates/status, servicel2statuses, servicel2statuses/status], verbs: ["*"]}
---
{{template "role" $speaker}}
rules:
  - {apiGroups: [""], resources: [pods, secrets, configmaps], verbs: [get, list, watch]}
  - {apiGroups: [metallb.io], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [metallb.io], resources: [servicebgpstatuses, servicebgpstatuses/status], verbs: ["*"]}
---
# With this key the speakers tell each other that they are alive.
apiVersion: v1
kind: Secret
metadata: {name: metallb-speaker}
data: {{json .Secret}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: metallb-speaker}
data:
  excludel2.yaml: 'announcedInterfacesToExclude: ["^lo$", "^veth", "^cni", "^strake\\.", "^cali", "^flannel", "^cilium_", "^lxc", "^kube-", "^docker"]'
---
{{template "controller" $controller.Alone}}
      containers:
        - name: controller
          image: {{index .Images "controller"}}
          args: [--port=0, --webhook-mode=disabled, --namespace={{.Namespace}}]
          env: [{name: METALLB_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          readinessProbe: {httpGet: {port: 17472, path: /readyz}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30}
          resources: {{template "small"}}
          securityContext: {{template "confined"}}
---
{{template "daemon" $speaker}}
      terminationGracePeriodSeconds: 2
      containers:
        - name: speaker
          image: {{index .Images "speaker"}}
          args:
            - --port=0
            - --namespace={{.Namespace}}
            # kubeadm labels each control plane to be left out, and a cluster may have no other node.
            - --ignore-exclude-lb
            - --ml-labels=app.kubernetes.io/name=metallb-speaker
            - --ml-secret-key-path=/key
          env:
            - {name: METALLB_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: METALLB_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: METALLB_ML_BIND_ADDR, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          readinessProbe: {httpGet: {host: 127.0.0.1, port: 17472, path: /readyz}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30}
          resources: {{template "small"}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_RAW]}}
          volumeMounts:
            - {name: key, mountPath: /key, readOnly: true}
            - {name: config, mountPath: /etc/metallb, readOnly: true}
      volumes:
        - {name: key, secret: {secretName: metallb-speaker}}
        - {name: config, configMap: {name: metallb-speaker}}
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: strake}
spec: {addresses: {{json .Addresses}}, autoAssign: true}
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: strake}
spec: {ipAddressPools: [strake]}
