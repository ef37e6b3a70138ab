package clustertest

// This file stands for strake-node's work on a host. It turns an item that was applied into facts in which the packages
// host and stage see it as done.

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// prepared is what the items of the hosts layer have left on a machine.
type prepared struct {
	parts map[string]hostagent.Record
	// versions, images and runtimeFolders are what is staged.
	versions               map[string]stageagent.Version
	images, runtimeFolders map[string]bool
	// partFacts are the facts of parts, or nil after a change.
	partFacts *host.Facts
}

func (p prepared) clone() prepared {
	return prepared{cloneMap(p.parts), cloneMap(p.versions), cloneMap(p.images), cloneMap(p.runtimeFolders), p.partFacts}
}

func (p prepared) hasStaged(version string) bool { return p.versions[version].Staged }

func (p prepared) hasRuntime() bool { _, has := p.parts["runtime%2F"]; return has }

func (p prepared) hasRuntimeFiles(r host.Runtime) bool {
	return !slices.ContainsFunc(r.Components(), func(c host.Component) bool { return !p.runtimeFolders[c.Folder()] })
}

// itemEffect is what an item asks of strake-node. As an rpc.Caller it only takes note, and says that the node has every
// program and image already, so that nothing is downloaded.
type itemEffect struct {
	profile bundle.Profile

	part           *hostagent.Application
	staged         *stageagent.FinishRequest
	runtimeFolders []string
}

func effectOf(ctx context.Context, step *engine.Step, item host.Item, file *config.Cluster) (e *itemEffect, err error) {
	e = &itemEffect{}
	if item.Address.Kind() == "bundle" {
		if e.profile, err = bundle.Describe(file); err != nil {
			return nil, err
		}
	}
	return e, item.Change.Apply(ctx, step, e)
}

// Call implements rpc.Caller.
func (e *itemEffect) Call(_ context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	switch call.Method {
	case hostagent.ApplyPart.Name:
		return []byte("{}"), json.Unmarshal(call.Request, &e.part)
	case stageagent.Begin.Name:
		return json.Marshal(stageagent.Present{Names: slices.Concat(bundle.Binaries(), e.profile.Refs(true))})
	case stageagent.Finish.Name:
		return []byte("{}"), json.Unmarshal(call.Request, &e.staged)
	case stageagent.CheckRuntime.Name:
		var request stageagent.CheckRuntimeRequest
		if err := json.Unmarshal(call.Request, &request); err != nil {
			return nil, err
		}
		for _, c := range request.Components {
			e.runtimeFolders = append(e.runtimeFolders, host.Component{Name: c.Name, Version: c.Version}.Folder())
		}
		return json.Marshal(stageagent.Present{Names: e.runtimeFolders})
	}
	return nil, fmt.Errorf("%s: %w", call.Method, errUnsupported)
}

// runtime is the one that a runtime item sets up.
func (e *itemEffect) runtime() host.Runtime {
	fields := e.part.Record.Fields
	return host.Runtime{Containerd: fields[host.Containerd], Runc: fields[host.Runc], CNIPlugins: fields[host.CNIPlugins]}
}

// begin is what a part leaves if it is cut off.
func (e *itemEffect) begin(m *machine) {
	m.parts[e.part.Beginning.Key], m.partFacts = e.part.Beginning.Unfinished, nil
}

// finish is what an item leaves once it has succeeded.
func (e *itemEffect) finish(m *machine) {
	for _, folder := range e.runtimeFolders {
		m.runtimeFolders[folder] = true
	}
	if e.staged != nil {
		version := stageagent.Version{Staged: true, Sources: map[string]string{}}
		for _, name := range bundle.Binaries() {
			version.Sources[name] = e.staged.Source
		}
		m.versions[e.staged.Version] = version
		for _, ref := range e.staged.Images {
			m.images[ref] = true
		}
	}
	if e.part == nil {
		return
	}
	key, record := e.part.Activation.Key, e.part.Record
	if m.parts[key], m.partFacts = record, nil; key == "apiproxy%2F" {
		m.proxied = nil
		for server := range strings.SplitSeq(record.Fields["servers"], ", ") {
			m.proxied = append(m.proxied, netip.MustParseAddr(server))
		}
	}
}

func (m *machine) facts() (_ *host.Facts, err error) {
	if m.partFacts == nil {
		if m.partFacts, err = factsOf(m.parts); err != nil {
			return nil, err
		}
	}
	facts := *m.partFacts
	facts.Owner, facts.Hostname, facts.MachineID = m.owner, m.Node, m.ID
	facts.RebootRequired = m.rebootRequired
	facts.Addresses = []host.Address{{IP: m.PrivateAddress, Device: "eth0"}}
	facts.Sections = nil // The copy must not write into the map that it shares.
	host.SetSection(&facts, stageagent.Survey, m.inventory())
	return &facts, nil
}

func (m *machine) inventory() stageagent.Inventory {
	inventory := stageagent.Inventory{
		Versions: m.versions, Running: m.hasRuntime(),
		Components: slices.Sorted(maps.Keys(m.runtimeFolders)), Images: slices.Sorted(maps.Keys(m.images)),
	}
	switch r := m.runtime; {
	case r.Bundled():
		if inventory.Runtime = strings.Join([]string{r.Containerd, r.Runc, r.CNIPlugins}, " "); m.switching {
			inventory.Runtime += " switching"
		}
	case m.hasRuntime():
		inventory.Packaged = "1.7.24"
	}
	return inventory
}

// factsOf describes a host that has every package from the start, and whose files and units are as its records say.
func factsOf(parts map[string]hostagent.Record) (_ *host.Facts, err error) {
	found := hostagent.Facts{
		System: "debian", Release: "13", Arch: "amd64", Cores: 2, Memory: 4 << 30, Paths: []string{"/run/systemd/system"},
		Resolvers: hostagent.Resolvers{Current: "nameserver 192.0.2.254\n"},
		// An empty file asks for all that Kubernetes and the distribution's runtime need.
		Packages: host.RequiredPackages(&config.Cluster{}),
		Records:  map[string]json.RawMessage{}, Files: map[string]hostagent.FileState{}, Units: map[string]hostagent.UnitState{},
	}
	for key, record := range parts {
		record.Verify = nil
		if found.Records[key], err = json.Marshal(record); err != nil {
			return nil, err
		}
		for _, unit := range record.Units {
			found.Units[unit] = hostagent.UnitState{Active: true, Enabled: true}
		}
		root := [2]string{"root", "0"}
		for _, file := range record.Files {
			found.Files[file.Path] = hostagent.FileState{SHA256: file.SHA256, Mode: file.Mode, Link: file.Link, User: root, Group: root}
		}
	}
	return host.NewFacts(found), nil
}
