package config

import (
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/release"
)

// CheckPackages returns an error if a bundle from packages cannot hold a version of Kubernetes.
func CheckPackages(version string) error {
	r, err := release.For(version)
	if err != nil {
		return err
	}
	var causes []string
	if since, found := r.Since(release.NotInCondaForge); found {
		causes = append(causes, "conda-forge has no Kubernetes from "+since.Minor+" on")
	}
	if since, found := r.Since(release.NeedsEtcd36); found {
		causes = append(causes, "Debian's etcd 3.5 is too old for kubeadm from "+since.Minor+" on")
	}
	if len(causes) == 0 {
		return nil
	}
	return fmt.Errorf("a bundle from packages cannot hold Kubernetes %s: %s. Write `bundle.from: upstream`, "+
		"with bundle.mirrors if its servers are out of reach", version, strings.Join(causes, ", and "))
}

// forbidRemoved refuses the settings that the file's version no longer has. kubeadm or the kubelet would refuse them
// too, but only on a node, in the middle of an upgrade.
func (l *loader) forbidRemoved(kubeadm location) {
	r, err := release.For(l.Kubernetes.Version)
	if err != nil {
		return
	}
	const message = "Kubernetes %s %s, and kubernetes.version is %s: remove it"
	for _, gate := range kubeadm.at("cluster", "featureGates").each() {
		change := release.RemovedKubeadmGate(gate.name)
		if since, found := r.Since(change); found {
			gate.forbid(message, since.Minor, change, l.Kubernetes.Version)
		}
	}
	for _, section := range []string{"init", "join"} {
		for _, argument := range kubeadm.at(section, "nodeRegistration", "kubeletExtraArgs").each() {
			name := argument.at("name")
			// The kubelet reads an underscore in a flag's name as a dash.
			change := release.RemovedKubeletFlag(strings.ReplaceAll(name.text(), "_", "-"))
			if since, found := r.Since(change); found {
				// A message at the value would have the flag's name masked, like all of a free-form section.
				name.failKey(message, since.Minor, change, l.Kubernetes.Version)
			}
		}
	}
}
