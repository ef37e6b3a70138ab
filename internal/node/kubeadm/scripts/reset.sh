# shellcheck shell=bash
# Takes Kubernetes off this node. Its etcd member, if it had one, is gone already.
: "${own:?}" "${bin:?}"
rm -f "$own/done"
# With these, reset would first ask a cluster that may be gone, and wait for it.
rm -f /etc/kubernetes/{admin,super-admin,kubelet}.conf
# The version that the node runs may be older than the file's.
[ ! -x /usr/local/bin/kubeadm ] || bin=/usr/local/bin
[ ! -x "$bin/kubeadm" ] ||
  kubeadm reset --force --skip-phases remove-etcd-member --cri-socket unix:///run/containerd/containerd.sock
rm -rf --one-file-system /etc/kubernetes/tmp
# Calico's rules would go on dropping VXLAN from any host that was not a node at this moment.
theirs='KUBE-|(^:|-[Ajg] )cali-|--comment "?cali:'
for family in iptables ip6tables; do
  if rules=$("$family-save" 2>/dev/null) && grep -qE "$theirs" <<<"$rules"; then
    grep -vE "$theirs" <<<"$rules" | "$family-restore"
  fi
done
for name in kubeadm kubectl kubelet; do
  [[ $(readlink /usr/local/bin/$name) != /opt/strake/* ]] || rm /usr/local/bin/$name
done
