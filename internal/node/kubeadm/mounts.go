package kubeadm

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
)

// pathFiles is followed by a pod's name, a dot and the path of a file that the pod mounts.
const pathFiles = "files."

// mounts returns the host's files and folders that each static pod sees: those of kubeadm, and the file's extraVolumes.
func (s *Settings) mounts() map[string][]string {
	certificates := []string{agent.PKIDir, "/etc/ssl/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
	mounts := map[string][]string{"etcd": {agent.PKIDir + "/etcd"}, "kube-apiserver": certificates, "kube-controller-manager": slices.Clone(certificates)}
	for pod, section := range map[string]string{"kube-apiserver": "apiServer", "kube-controller-manager": "controllerManager", "kube-scheduler": "scheduler"} {
		for _, item := range lookup[[]any](s.cluster, section, "extraVolumes") {
			if volume, _ := item.(object); lookup[string](volume, "hostPath") != "" {
				mounts[pod] = append(mounts[pod], path.Clean(lookup[string](volume, "hostPath")))
			}
		}
	}
	return mounts
}

// ControlPlaneOf is ControlPlane with a digest of each file of a node's services that its pods mount.
func (s *Settings) ControlPlaneOf(node Node) Values {
	values := s.ControlPlane()
	for pod, mounts := range s.mounts() {
		for _, service := range node.Services {
			values.addMounted(pod, mounts, service.Files)
		}
	}
	return values
}

func (v Values) addMounted(pod string, mounts []string, files map[string]v1.File) {
	for name, file := range files {
		if slices.ContainsFunc(mounts, func(mount string) bool { return strings.HasPrefix(name+"/", strings.TrimSuffix(mount, "/")+"/") }) {
			v[pathFiles+pod+"."+name] = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(*file.Content)))
		}
	}
}

// podsWithNewFiles returns the pods that mount a file which is among the changes.
func podsWithNewFiles(changes []engine.Field) []string {
	return slices.DeleteFunc(kube.Components(), func(pod string) bool { return !touches(changes, pathFiles+pod+".") })
}
