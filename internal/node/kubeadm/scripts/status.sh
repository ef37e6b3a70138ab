# shellcheck shell=bash
# Prints what kubeadm left on this node, as blocks that each begin with "@@ NAME".
own=/var/lib/strake/kubeadm kube=/etc/kubernetes

# Every plan waits for this, so files are read without a process. load fails for one that is missing or holds a NUL.
load() { text='' && [ -f "$1" ] && ! IFS= read -r -d '' text <"$1"; }
show() { if load "$2" || [ -e "$2" ]; then printf '@@ %s\n%s\n' "$1" "$text"; fi; }
flag() { printf '@@ %s\n' "$1"; }

[ -e /sys/fs/cgroup/cgroup.controllers ] || flag cgroup-v1
[ -d $own ] || exit 0
[ ! -d /run/strake-kubeadm ] || flag busy
show began $own/began
[ ! -e $own/done ] || flag "done"
[ ! -e $kube/kubelet.conf ] || flag enrolled
show kubelet-values $own/kubelet.json
show controlplane-values $own/controlplane.json
flag kubelet-unit
systemctl show --property=ActiveState,ActiveEnterTimestamp --timestamp=us+utc kubelet
flag kubelet-link
readlink /usr/local/bin/kubelet || true
flag drifted
shopt -s globstar
for copy in "$own"/copy/**; do
  load "$copy" || continue
  kept=$text
  load "${copy#"$own/copy"}" && [ "$text" = "$kept" ] || echo "${copy#"$own/copy"}"
done
show cert:ca $kube/pki/ca.crt
# The same file holds the kubelet's key, which stays here.
flag cert:kubelet-client
sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' /var/lib/kubelet/pki/kubelet-client-current.pem 2>/dev/null || true

[ -e $own/controlplane.json ] || exit 0
show apiserver-manifest $kube/manifests/kube-apiserver.yaml
show etcd-manifest $kube/manifests/etcd.yaml
if load $own/copy$kube/manifests/etcd.yaml && kept=$text && load $kube/manifests/etcd.yaml && [ "$text" != "$kept" ] && etcd_never_ran 2>/dev/null; then
  flag etcd-never-ran
fi
show admin $kube/admin.conf
show etcd-key $kube/pki/etcd/healthcheck-client.key
for cert in apiserver apiserver-kubelet-client apiserver-etcd-client front-proxy-{ca,client} \
  etcd/{ca,server,peer,healthcheck-client}; do
  show "cert:$cert" "$kube/pki/$cert.crt"
done
flag kubeconfig-certs
grep -sH client-certificate-data: $kube/{admin,super-admin,controller-manager,scheduler}.conf || true
