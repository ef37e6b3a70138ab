// Package bundle gathers what nodes need to run Kubernetes: binaries, images, the container runtime and, for an air
// gap, system packages.
package bundle

import (
	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/host"
)

// Profile is what is known of a bundle without having it, so that a plan downloads nothing.
type Profile struct {
	From v1.Source `json:"from"`
	// Version is that of Kubernetes, without a v.
	Version string `json:"version"`
	// Repository is kubeadm's imageRepository. EtcdTag and DNSTag name the true versions of those images.
	Repository string `json:"repository"`
	EtcdTag    string `json:"etcdTag"`
	DNSTag     string `json:"dnsTag"`
	// Pause is the reference of the sandbox image, and Busybox that of the image which `strake verify` runs.
	Pause   string `json:"pause"`
	Busybox string `json:"busybox"`
	// Images are all the references that kubeadm, verify and the built-in add-ons will ask for.
	Images []Image `json:"images"`
	// Runtime is zero if nodes take their distribution's.
	Runtime host.Runtime `json:"runtime,omitzero"`
	// Crictl is the version of crictl, or empty for a bundle that has none.
	Crictl string `json:"crictl,omitempty"`
}

// Image is one image of a bundle.
type Image struct {
	Ref string `json:"ref"`
	// ControlPlaneOnly marks an image that workers do not need.
	ControlPlaneOnly bool `json:"controlPlaneOnly,omitempty"`
	// Builtin is the add-on that runs it, if one does.
	Builtin config.Builtin `json:"builtin,omitempty"`
}

// Blob is one file of a bundle.
type Blob struct {
	// SHA256 is in hex.
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}
