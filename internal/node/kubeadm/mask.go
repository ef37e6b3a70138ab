package kubeadm

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/secret"
)

// public are the starts of the paths whose values are names and addresses that Strake checks or sets itself.
var public = []string{
	pathVersion, pathCNI, pathSANs, "cluster.clusterName", "cluster.controlPlaneEndpoint", "cluster.networking.",
	"cluster.encryptionAlgorithm", "cluster.etcd.local.imageTag", "cluster.dns.imageTag",
	"cluster.etcd.local.serverCertSANs", "cluster.etcd.local.peerCertSANs",
}

// maskedChange shows only the values that are known to be harmless. It gives no digest of the others, since a short
// secret can be found from one.
func maskedChange(path, from, to string) engine.Field {
	// A flag's name may have its value in it by mistake.
	if name, _, joined := strings.Cut(path, "="); joined {
		path = name + "=(hidden)"
	}
	field := engine.Field{Path: path, From: from, To: to}
	if !readable(path, from) {
		field.From = "(hidden)"
	}
	if !readable(path, to) {
		if field.To = "(hidden)"; field.From == field.To {
			field.To = "(hidden, changed)"
		}
	}
	return field
}

func readable(path, value string) bool {
	if slices.ContainsFunc(public, func(start string) bool { return strings.HasPrefix(path, start) }) {
		return true
	}
	if strings.Contains(path, ".extraEnvs") || strings.HasPrefix(path, pathFiles) {
		return value == ""
	}
	if value == agent.KeysPath || value == AuditLog || strings.HasPrefix(value, agent.AuditPolicyPrefix) {
		return true
	}
	// A volume has only names and paths.
	return strings.Contains(path, ".extraVolumes.") || secret.Harmless(path, value)
}
