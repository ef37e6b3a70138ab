{{- $ec2 := .File.Provider.EC2}}
{{- $controller := .Named "csi-controller"}}
{{- $node := .Named "csi-node"}}
{{- $image := index .Images "upcloud-csi"}}
{{- if $ec2}}{{$image = index .Images "aws-ebs-csi-driver"}}{{end}}
{{template "account" $controller}}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create, update, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattributesclasses], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, patch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch]}
---
{{template "role" $controller}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update]}
---
{{template "account" $node}}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get]}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: {{.Driver}}}
spec: {attachRequired: true, fsGroupPolicy: File}
---
{{- if not $ec2}}
apiVersion: v1
kind: Secret
metadata: {name: csi-controller}
data: {{json .Secret}}
---
{{- end}}
{{template "controller" $controller.Alone}}
      {{- if $ec2}}
      # The control plane's role reaches no pod that has a network of its own.
      hostNetwork: true
      {{- end}}
      containers:
        - name: driver
          image: {{$image}}
          {{- if $ec2}}
          args: [controller, "--endpoint=unix:///csi/csi.sock", --k8s-tag-cluster-id={{.File.Name}}, "--extra-tags=strake:owner={{.ID}}"]
          env: [{name: AWS_REGION, value: "{{.Cloud.Region}}"}]
          {{- else}}
          args: [--mode=controller, "--endpoint=unix:///csi/csi.sock", --zone={{.Cloud.Region}}, --label=strake-csi-cluster={{.ID}}]
          env:
            - {name: UPCLOUD_TOKEN, valueFrom: {secretKeyRef: {name: csi-controller, key: token, optional: true}}}
            - {name: UPCLOUD_USERNAME, valueFrom: {secretKeyRef: {name: csi-controller, key: username, optional: true}}}
            - {name: UPCLOUD_PASSWORD, valueFrom: {secretKeyRef: {name: csi-controller, key: password, optional: true}}}
          {{- end}}
          resources: {{template "small"}}
          securityContext: {{template "confined"}}
          volumeMounts: [{name: socket, mountPath: /csi}]
        {{- range $sidecar := .Sidecars}}
        - name: {{$sidecar}}
          image: {{index $.Images (print "csi-" $sidecar)}}
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=10m
            {{- if eq $sidecar "provisioner"}}
            - --extra-create-metadata
            - --default-fstype=ext4
            {{- end}}
          resources: {{template "small"}}
          securityContext: {{template "confined"}}
          volumeMounts: [{name: socket, mountPath: /csi}]
        {{- end}}
      volumes: [{name: socket, emptyDir: {}}]
---
{{template "daemon" $node.Keyless}}
      containers:
        - name: driver
          image: {{$image}}
          {{- if $ec2}}
          args: [node, "--endpoint=unix:///csi/csi.sock"]
          {{- else}}
          args: [--mode=node, "--endpoint=unix:///csi/csi.sock", --zone={{.Cloud.Region}}, "--nodehost=$(CSI_NODE_NAME)"]
          {{- end}}
          env: [{name: CSI_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          resources: {{template "small"}}
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: devices, mountPath: /dev}
        - name: registrar
          image: {{index .Images "csi-node-driver-registrar"}}
          args: [--csi-address=/csi/csi.sock, --kubelet-registration-path=/var/lib/kubelet/plugins/{{.Driver}}/csi.sock]
          resources: {{template "small"}}
          securityContext: {runAsUser: 0, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registration, mountPath: /registration}
      volumes:
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/{{.Driver}}, type: DirectoryOrCreate}}
        - {name: registration, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
        - {name: devices, hostPath: {path: /dev, type: Directory}}
{{- if not .Survey.NameTaken}}
---
{{template "class" .Named .Class}}
provisioner: {{.Driver}}
allowVolumeExpansion: true
parameters: {{if $ec2}}{type: gp3, encrypted: "true"}{{else}}{tier: maxiops, encryption: data-at-rest}{{end}}
{{- end}}
