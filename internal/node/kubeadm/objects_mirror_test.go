//go:build cluster

package kubeadm_test

import "testing"

func TestEachKubeadmMakesWhatItsDryRunPrints(t *testing.T) {
	eachKubeadm(t, func(t *testing.T, program, patch string) {
		c := install(t, program, patch)
		c.finds()
		c.kubectl("delete deploy/coredns ds/kube-proxy svc/kube-dns cm/kubeadm-config cm/kubelet-config")
		c.repairs("Deployment coredns", "DaemonSet kube-proxy", "Service kube-dns", "ConfigMap kubeadm-config", "ConfigMap kubelet-config")
	})
}
