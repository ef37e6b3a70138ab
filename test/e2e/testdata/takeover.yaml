# A bundle from packages has the same etcd in both Strakes. From upstream, the first apply would also update etcd.
apiVersion: strake/v1
kind: Cluster
name: old
provider:
  local: {egress: false}
bundle: {from: packages}
kubernetes:
  version: 1.34.3
pools:
  control: {role: control-plane, count: 3}
  workers: {count: 2}
