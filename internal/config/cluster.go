// Package config turns a cluster file into a defaulted, valid value, or into diagnostics with positions.
package config

import v1 "github.com/strake-k8s/strake/api/v1"

// Cluster is a valid file with its defaults filled in and its paths made absolute. Each CA certificate is PEM
// text, the audit policy is JSON, and each service file has its Content, whether the file gave them inline or by path.
type Cluster struct {
	v1.Cluster

	// Path is the absolute path of the file.
	Path string
	// ProviderName is the key under provider.
	ProviderName string
	// Managed says that the provider yields a cluster, and no machines.
	Managed bool `json:",omitempty"`
	// Nodes are sorted by name. Those of a managed cluster only stand for the ones that the platform will name.
	Nodes []Node
	// Builtins are those that the cluster is to have, once its state or the cluster itself has been read. Wants reads it.
	Builtins map[Builtin]bool `json:"-"`
	// EarlierBuiltins are those that the state says the last apply set out to give it. It is nil if none has.
	EarlierBuiltins map[Builtin]bool `json:"-"`

	secrets  secrets
	warnings []string
	// written has, by its absolute form, each local path as the cluster file itself would have it.
	written map[string]string
}

// Node is a node with all that it inherits, the cluster's ssh included, and with its defaults. Nodes share the
// maps and lists that they inherit, so copy one before changing it.
type Node struct {
	v1.Node

	Name string
	Pool string
	Role v1.Role
	// DefaultImage says that the file names no image. Image is then for a new machine, and an existing one keeps its own.
	DefaultImage bool
}

// InstallsKubernetes reports whether the file asks for more than machines.
func (c *Cluster) InstallsKubernetes() bool {
	return c.Kubernetes.Install == nil || *c.Kubernetes.Install
}

// PoolSettings returns a pool's settings with all that it inherits, which holds for a pool with no nodes too.
func (c *Cluster) PoolSettings(pool string) v1.Settings {
	return inherit(c.Pools[pool].Settings, c.Defaults)
}

// ControlPlane reports whether the node is a control plane.
func (n Node) ControlPlane() bool { return n.Role == v1.RoleControlPlane }

// Protected reports whether the node may be neither deleted nor replaced.
func (n Node) Protected() bool { return n.Protect != nil && *n.Protect }

// KeepsDisk reports whether the node has a disk that passes to a replacement of its machine.
func (n Node) KeepsDisk() bool {
	for _, disk := range n.Disks {
		if disk.Keep != nil && *disk.Keep {
			return true
		}
	}
	return false
}

// Skipped reports whether the node is to be left as it is.
func (n Node) Skipped() bool { return n.Skip != nil && *n.Skip }
