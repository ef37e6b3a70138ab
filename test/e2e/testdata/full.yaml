apiVersion: strake/v1
kind: Cluster
name: full
provider:
  local: {egress: false}
kubernetes:
  version: 1.37.2
  storage: false
  metrics: false
  loadBalancer: false
  kubeadm:
    cluster:
      etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "25165824"}]}}
      apiServer:
        extraArgs: [{name: token-auth-file, value: /etc/tokens/tokens.csv}]
        extraVolumes: [{name: tokens, hostPath: /etc/tokens, mountPath: /etc/tokens, readOnly: true}]
pools:
  control:
    role: control-plane
    count: 1
    services:
      tokens: {files: {/etc/tokens/tokens.csv: {content: "first-token,ada,1"}}}
