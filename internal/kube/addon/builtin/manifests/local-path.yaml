{{- $provisioner := .Named "local-path-provisioner"}}
{{template "account" $provisioner}}
rules:
  - {apiGroups: [""], resources: [nodes, persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
---
{{template "role" $provisioner}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods/log, configmaps], verbs: [get]}
---
# The pods that make and delete a volume's folder run on any node, and need no rights.
apiVersion: v1
kind: ServiceAccount
metadata: {name: local-path-helper}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata: {name: local-path-config}
data:
  config.json: '{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["{{.VolumesDir}}"]}]}'
  # A pod may run as any user. The folder above keeps the host's own users out.
  setup: mkdir -p -m 777 "$VOL_DIR" && chmod 700 "$VOL_DIR/.."
  teardown: rm -rf "${VOL_DIR:?}"
  helperPod.yaml: |
    apiVersion: v1
    kind: Pod
    metadata: {name: helper}
    spec:
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers: [{name: helper, image: "{{index .Images "busybox"}}", imagePullPolicy: IfNotPresent}]
---
{{template "controller" $provisioner.Alone}}
      containers:
        - name: provisioner
          image: {{index .Images "local-path-provisioner"}}
          command: [/usr/bin/local-path-provisioner, start, --config=/config/config.json, --service-account-name=local-path-helper]
          env:
            - {name: POD_NAMESPACE, value: {{.Namespace}}}
            - {name: CONFIG_MOUNT_PATH, value: /config}
            # It also has the pod restart when the helper's image changes.
            - {name: HELPER_IMAGE, value: "{{index .Images "busybox"}}"}
          resources: {{template "small"}}
          securityContext: {{template "confined"}}
          volumeMounts: [{name: config, mountPath: /config, readOnly: true}]
      volumes: [{name: config, configMap: {name: local-path-config}}]
{{- if not .Survey.NameTaken}}
---
{{template "class" .Named .Class}}
provisioner: rancher.io/local-path
{{- end}}
