package kubeadm

import (
	"time"

	"github.com/strake-k8s/strake/internal/kube"
)

// patches have the system's pods probed each second, where kubeadm waits ten. A pod has as long to start as before, and
// a live one is given up no sooner. A file that names a folder of patches of its own gets none of these.
func (m Machine) patches() map[string]string {
	patches := map[string]string{}
	put := func(target string, patch object) { patches[target] = encode(patch) }
	// kubeadm keeps one kubelet configuration for all nodes.
	if len(m.Node.Kubelet) > 0 {
		put("kubeletconfiguration+merge", m.Node.Kubelet)
	}
	if !m.Node.ControlPlane {
		return patches
	}
	container := func(name, probe string, settings object) object {
		return object{"spec": object{"containers": []any{object{"name": name, probe: settings}}}}
	}
	for _, name := range kube.Components() {
		put(name, container(name, "startupProbe", object{
			"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": int(m.startTimeout().Seconds()) + 10,
		}))
	}
	put("corednsdeployment", object{"spec": object{
		"template": container("coredns", "readinessProbe", object{"periodSeconds": 1, "failureThreshold": 30}),
	}})
	return patches
}

// startTimeout is how long a control plane's pod has to start: kubeadm's default, or longer if the file says so.
func (s *Settings) startTimeout() time.Duration {
	timeout := 4 * time.Minute
	for _, document := range []object{s.file.Kubernetes.Kubeadm.Init, s.file.Kubernetes.Kubeadm.Join} {
		given, _ := time.ParseDuration(lookup[string](document, "timeouts", "controlPlaneComponentHealthCheck"))
		timeout = max(timeout, given)
	}
	return timeout
}
