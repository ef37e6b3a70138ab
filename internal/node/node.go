// Package node is the boundary between a cluster and its machines. All that Strake reads from a machine or does to one
// goes through Node, so the code above it can be tested with no machine. The folders below hold each kind of work.
package node

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/probe"
)

// Node is one machine. It is safe for concurrent use. A call that fails may have done any part of its work, and one
// that loses its connection may still run to its end, so each call that changes something is safe to repeat.
type Node interface {
	// AwaitBoot waits until systemd has finished booting and cloud-init has ended.
	AwaitBoot(ctx context.Context, step *engine.Step) error
	// Observe changes nothing. attached has the device paths of the disks that the provider attached, by name.
	Observe(ctx context.Context, node config.Node, attached map[string]string) (*host.Facts, kubeadm.Status, error)
	// Claim marks the host as a cluster's. It comes before any other change, and fails on a host of another cluster.
	Claim(ctx context.Context, owner host.Owner) error
	// Apply makes the change that an item describes.
	Apply(ctx context.Context, step *engine.Step, item host.Item) error
	// Clean takes all that Strake put there off the host, apart from packages, accounts and the data on disks.
	Clean(ctx context.Context, step *engine.Step) error

	// CheckRuntime finds what would keep spec.Runtime from starting, without stopping the one that runs.
	CheckRuntime(ctx context.Context, spec host.Spec, facts *host.Facts) error
	// AwaitRuntime waits for a change of runtime that an earlier apply left running.
	AwaitRuntime(ctx context.Context) error

	// Kubeadm returns the means to run kubeadm there. It contacts nothing.
	Kubeadm(settings *kubeadm.Settings, node kubeadm.Node) Kubeadm
	// ReadPKI reads the files that all control planes share.
	ReadPKI(ctx context.Context) (kubeadm.PKI, error)

	// Probe finds out whether packets pass between this node, which is from, and peer, which is to.
	Probe(ctx context.Context, from probe.Node, peer Node, to probe.Node, options probe.Options) error
	Power
	Backups
	Diagnostics

	// Dial connects to an address as the node would.
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

// Kubeadm is what kubeadm does on one node. kubeadm.Machine describes each method.
type Kubeadm interface {
	Status(ctx context.Context) (kubeadm.Status, error)
	Membership
	Updates
	Certificates
	Objects
	SetKeys(ctx context.Context, keyring kubeadm.Keyring, restart bool) error
	SetEtcdQuota(ctx context.Context, status kubeadm.Status) error
}

// Membership takes a node into a cluster and out of it.
type Membership interface {
	Init(ctx context.Context) error
	Restore(ctx context.Context, pki kubeadm.PKI, data io.Reader) error
	MakePKI(ctx context.Context) (kubeadm.PKI, error)
	StartControlPlane(ctx context.Context, first bool, pki kubeadm.PKI, planes []kubeadm.Node) error
	FinishInit(ctx context.Context, first bool) error
	Join(ctx context.Context, identity kube.Identity, pki kubeadm.PKI) error
	// Reset also clears what the pod network left.
	Reset(ctx context.Context) error
}

// Updates bring a node that has joined to the settings.
type Updates interface {
	Upload(ctx context.Context) error
	UpdateControlPlane(ctx context.Context, status kubeadm.Status) (map[string]time.Time, error)
	UpdateAllButEtcd(ctx context.Context, status kubeadm.Status) (map[string]time.Time, error)
	SwappedPods(ctx context.Context) (map[string]time.Time, error)
	RollBack(ctx context.Context, pods []string) error
	RollBackEtcdIfNeverRan(ctx context.Context) (bool, error)
	CommitControlPlane(ctx context.Context) error
	UpdateKubelet(ctx context.Context, status kubeadm.Status) error
	Repair(ctx context.Context, files []string) error
}

// Certificates renew those of a node.
type Certificates interface {
	RenewControlPlane(ctx context.Context) error
	IssueKubeletCertificate(ctx context.Context, node string) ([]byte, error)
	InstallKubeletCertificate(ctx context.Context, pem []byte) error
}
