# An etcd and a data disk that are quickly filled.
apiVersion: strake/v1
kind: Cluster
name: health
provider:
  local: {egress: false}
kubernetes:
  version: 1.37.2
  storage: false
  metrics: false
  loadBalancer: {enabled: false}
  kubeadm:
    cluster: {etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "25165824"}]}}}
pools:
  control:
    role: control-plane
    count: 1
    disks:
      data: {size: 64Mi, mount: /data}
