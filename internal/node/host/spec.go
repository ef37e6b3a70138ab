package host

import (
	"context"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

const (
	// Dir holds all that Strake remembers on a host.
	Dir = agent.Dir
	// PodResolvConf is the resolver file for the kubelet. The hostsfile item writes it, with no loopback server.
	PodResolvConf = Dir + "/resolv.conf"
)

// Spec is what one host is to be.
type Spec struct {
	Cluster *config.Cluster
	Node    config.Node
	// Address is invalid until it is known.
	Address netip.Addr
	// Peers are the nodes that have extraHostnames.
	Peers []Peer
	// NoProxy is what the cluster reaches directly, beside loopback and what the file lists.
	NoProxy []string
	// Pause is the sandbox image.
	Pause string
	// Runtime is zero for the distribution's. The programs of any other must come from an item at RuntimeFilesAddress.
	Runtime Runtime
	// Packages are installed by the packages item, beside those that Kubernetes needs.
	Packages []string
	// Repository is nil for the host's own apt sources.
	Repository Repository
	// Extra parts are compared and applied like the host's own.
	Extra []Part
	// Only, if set, spares the comparison of every other part.
	Only engine.Address

	// lockTimeout replaces the time for which apt waits for a lock.
	lockTimeout time.Duration
}

// Peer is a node whose names every host resolves.
type Peer struct {
	Node config.Node
	// Address is invalid until it is known.
	Address netip.Addr
}

// Repository puts packages within a host's reach, with apt's lists of them up to date, and returns the arguments with
// which `apt-get install` finds them.
type Repository func(ctx context.Context, step *engine.Step, node rpc.Caller, f *Facts, packages []string) (aptOptions []string, err error)

// Part is a piece of a host's configuration, applied in this order: packages, files, setup, units. The host keeps a
// record of it, so that it can be verified, and undone once nothing asks for it.
type Part struct {
	// Address is KIND/NODE or KIND/NODE/NAME.
	Address engine.Address
	Needs   []engine.Address
	// Fields are shown in the plan, so they hold no secret.
	Fields map[string]string
	// Pending marks content that waits on values known after apply. It counts as changed, and cannot be applied.
	Pending  bool
	Packages []string
	Files    []File
	// Script and Check are a user's, and run under `bash -e`. Check changes nothing, and fails when the part needs
	// applying again. Strake's own parts have Setup and Verify instead.
	Script, Check string
	// Units are enabled and active, and are restarted when the part changed.
	Units []string
	// Enable are units that are only enabled: neither started nor required to be active.
	Enable []string
	// Reload has running Units reloaded instead of restarted, unless a unit file changes.
	Reload bool
	// OwnUnits says that the units come with the part, so that at first systemd has no older form of them to forget.
	OwnUnits bool
	// Prepare runs before anything else of the part, and is not among its settings.
	Prepare []rpc.Invocation
	// Setup runs once the files are written, and Finish once the units have been started.
	Setup, Finish []rpc.Invocation
	// Verify are read-only methods that fail, with a line for the plan, when the part needs applying again. They must
	// pass within ten seconds of the end of an apply.
	Verify []rpc.Invocation
	// Teardown runs when the part is removed, after its units have stopped and its files are gone.
	Teardown []rpc.Invocation
	// Disruption is what running work notices of an update.
	Disruption string
	// Disruptive lets Script reboot the host. It is not among the settings.
	Disruptive bool

	// keys has the block of authorized_keys for each account, in the part for users.
	keys map[string]string
}

func steps(invocations ...rpc.Invocation) []rpc.Invocation { return invocations }

// File is a file of a Part.
type File struct {
	Path    string
	Content []byte
	// Mode is 0644 if it is zero.
	Mode fs.FileMode
	// Owner is USER or USER:GROUP, and root if it is empty.
	Owner string
	// Link, if set, makes the file a symbolic link to that absolute path, which must exist.
	Link string

	// exactMode makes a Mode of zero mean no permissions.
	exactMode bool
}

// kubernetesPackages are in every cloud image, but for iptables.
func kubernetesPackages() []string {
	return []string{"ca-certificates", "iptables", "kmod", "mount"}
}

// runtimePackages are for a node whose bundle has no runtime.
func runtimePackages() []string { return []string{"containerd", "containernetworking-plugins", "runc"} }

// RequiredPackages lists all that this package may ask apt for on any node of the cluster, apart from Spec.Packages.
func RequiredPackages(c *config.Cluster) []string {
	var packages []string
	if c.InstallsKubernetes() {
		packages = kubernetesPackages()
		if c.Bundle.From != v1.FromUpstream {
			packages = append(packages, runtimePackages()...)
		}
	}
	for _, node := range c.Nodes {
		if node.TimeZone != "" {
			packages = append(packages, "tzdata")
		}
		if len(node.Modules) > 0 {
			packages = append(packages, "kmod")
		}
		for _, service := range node.Services {
			packages = append(packages, service.Packages...)
		}
	}
	return sortedSet(packages)
}

func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
