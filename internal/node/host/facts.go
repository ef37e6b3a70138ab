package host

import (
	"context"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Facts are what Observe found on a host.
type Facts struct {
	// System and Release are ID and VERSION_ID of os-release: debian, 12.
	System, Release string
	// Arch is amd64 or arm64.
	Arch string
	// Container marks a machine that shares its kernel.
	Container           bool
	Hostname, MachineID string
	// Owner is zero on a host that no cluster has claimed.
	Owner Owner
	// RebootRequired means that a package has asked for a reboot, with /run/reboot-required.
	RebootRequired bool
	// ThisComputer marks the host that Strake itself runs on.
	ThisComputer bool
	// Memory is in bytes.
	Memory int64
	// Skew is how far the host's clock is known to be ahead of this computer's.
	Skew      time.Duration
	Addresses []Address
	// Routes leaves out the IPv4 routes through a gateway on a host that has an Owner.
	Routes []Route
	// Sections holds the response of each section as JSON, by its method's name.
	Sections map[string]string

	// paths are those of the few that strake-node looks for which exist.
	paths nameSet
	// confined marks an LXC container, as of Proxmox or Incus, on a kernel with AppArmor. Its own label tells no more:
	// inside a stacked profile, that reads "unconfined".
	confined bool
	// openFiles is the hard limit of the first process.
	openFiles string
	resolvers resolvers
	// programMissing means that the facts were read by a temporary copy of strake-node.
	programMissing bool
	// packages has the installed ones, and the names that they provide.
	packages nameSet
	// A plan keeps the facts of every host, and most of their records and files are alike, so those are shared.
	records map[string]unique.Handle[string]
	files   map[string]unique.Handle[agent.FileState]
	units   map[string]agent.UnitState

	// These are read only on a host with no Owner.
	cores           int
	listening       []int
	kubernetesFiles []string
}

// Owner is the mark of the cluster that a host belongs to.
type Owner = agent.Owner

// Address is one of a host's own IP addresses.
type Address = agent.Address

// Route is one entry of a host's routing table.
type Route = agent.Route

// Observe reads a host's facts with one call, which changes nothing. The sections are other packages' read-only
// methods, which run within that call.
func Observe(ctx context.Context, node rpc.Caller, sections ...rpc.Invocation) (*Facts, error) {
	began := time.Now()
	found, err := agent.Observe.Call(ctx, node, sections)
	if err != nil {
		return nil, err
	}
	f := NewFacts(found)
	f.Skew = skew(found.Clock, began, time.Now())
	f.ThisComputer = runsIn(agent.CurrentBootID(), Boot{ID: found.Boot, Container: f.Container})
	return f, nil
}

// NewFacts returns what strake-node found, in a form that shares memory with the facts of other hosts.
func NewFacts(found agent.Facts) *Facts {
	f := &Facts{
		System: shared(found.System), Release: shared(found.Release), Arch: shared(found.Arch), Container: found.Container != "",
		Hostname: found.Hostname, MachineID: found.MachineID, Owner: found.Owner, Memory: found.Memory,
		Addresses: found.Addresses, Routes: found.Routes, Sections: map[string]string{},
		RebootRequired: slices.Contains(found.Paths, agent.RebootRequiredPath),

		paths:           newNameSet(found.Paths...),
		confined:        strings.HasPrefix(found.Container, "lxc") && found.AppArmor,
		openFiles:       shared(found.OpenFiles),
		programMissing:  found.ProgramMissing,
		resolvers:       parseResolvers(found.Resolvers, found.Units[resolvedUnit]),
		packages:        newNameSet(found.Packages...),
		records:         map[string]unique.Handle[string]{},
		files:           map[string]unique.Handle[agent.FileState]{},
		units:           found.Units,
		cores:           found.Cores,
		listening:       found.Listening,
		kubernetesFiles: found.KubernetesFiles,
	}
	for name, response := range found.Sections {
		f.Sections[shared(name)] = shared(string(response))
	}
	for key, record := range found.Records {
		f.records[shared(key)] = unique.Make(string(record))
	}
	for path, state := range found.Files {
		f.files[shared(path)] = unique.Make(state)
	}
	return f
}

// shared returns a copy of text that keeps no longer text alive, and that other hosts' facts may have too.
func shared(text string) string { return unique.Make(text).Value() }

// skew is by how much a clock that was read between began and ended lay outside that span.
func skew(read, began, ended time.Time) time.Duration {
	return max(read.Sub(ended), 0) + min(read.Sub(began), 0)
}
