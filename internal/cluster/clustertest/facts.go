package clustertest

// This is the only file that knows the text in which hosts keep their records and report their facts. It turns an item
// that was applied into facts in which the packages host and stage see it as done.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/remote"
	staging "github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// prepared is what the items of the hosts layer have left on a machine.
type prepared struct {
	parts map[string]partRecord
	// survey has the lines that describe what is staged.
	survey map[string]bool
	// parsed are the facts of parts, or nil after a change.
	parsed *host.Facts
}

type partRecord struct {
	text   string
	Fields map[string]string
	Files  []struct{ Path, SHA256, Mode, Link string }
	Units  []string
}

func (p prepared) clone() prepared { return prepared{cloneMap(p.parts), cloneMap(p.survey), p.parsed} }

func (p prepared) hasStaged(version string) bool { return p.survey["staged "+version] }

func (p prepared) hasRuntime() bool { _, has := p.parts["runtime%2F"]; return has }

func (p prepared) hasRuntimeFiles(r host.Runtime) bool {
	return !slices.ContainsFunc(r.Components(), func(c host.Component) bool { return !p.survey["component "+c.Folder()] })
}

// itemEffect is what an item does to a machine: begin as it starts, and finish once it has succeeded.
type itemEffect struct {
	begin, finish func(*machine)
	// runtime is the one that a runtime item sets up.
	runtime host.Runtime
}

func effectOf(ctx context.Context, item host.Item, file *config.Cluster) (itemEffect, error) {
	// These two would download programs, so they are never run.
	if kind := item.Address.Kind(); kind == "bundle" || kind == "runtime-files" {
		return stagingEffect(kind, file)
	}
	if item.Action == engine.Delete {
		return itemEffect{}, errUnsupported
	}
	var script string
	err := item.Apply(ctx, nil, runner(func(text string) string { script += text; return "" }))
	if err != nil {
		return itemEffect{}, err
	}
	// A part's script saves its record twice: as unfinished, and at its end.
	saves := strings.Split(script, "\nsave_record '")[1:]
	if len(saves) != 2 {
		return itemEffect{}, fmt.Errorf("the script of %s saves %d records, not 2", item.Address, len(saves))
	}
	key, unfinished, errFirst := parseSave(saves[0])
	_, finished, errLast := parseSave(saves[1])
	fields := finished.Fields
	return itemEffect{
		runtime: host.Runtime{Containerd: fields[host.Containerd], Runc: fields[host.Runc], CNIPlugins: fields[host.CNIPlugins]},
		begin:   func(m *machine) { m.parts[key], m.parsed = unfinished, nil },
		finish: func(m *machine) {
			if m.parts[key], m.parsed = finished, nil; item.Address.Kind() == "apiproxy" {
				m.proxied = nil
				for server := range strings.SplitSeq(fields["servers"], ", ") {
					m.proxied = append(m.proxied, netip.MustParseAddr(server))
				}
			}
		},
	}, errors.Join(errFirst, errLast)
}

// parseSave reads the arguments of save_record, in which the record's JSON is quoted twice.
func parseSave(arguments string) (key string, record partRecord, err error) {
	key, text, _ := strings.Cut(arguments, "' 'data=")
	text, _, _ = strings.Cut(text, "\n")
	unquote := func(text string) string { return strings.ReplaceAll(text, `'\''`, "'") }
	record.text = unquote(strings.Trim(unquote(text), "'"))
	return key, record, json.Unmarshal([]byte(record.text), &record)
}

func stagingEffect(kind string, file *config.Cluster) (itemEffect, error) {
	profile, err := bundle.Describe(file)
	return itemEffect{finish: func(m *machine) {
		if kind == "runtime-files" {
			for _, c := range profile.Runtime.Components() {
				m.survey["component "+c.Folder()] = true
			}
			return
		}
		m.survey["staged "+profile.Version] = true
		for _, name := range bundle.Binaries() {
			m.survey[fmt.Sprint("binary ", profile.Version, " ", profile.From, " ", name)] = true
		}
		for _, ref := range profile.Refs(m.ControlPlane) {
			m.survey["image "+ref] = true
		}
	}}, err
}

// runner is a remote.Runner that runs nothing.
type runner func(script string) (output string)

func (r runner) Run(_ context.Context, command remote.Command) ([]byte, error) {
	return []byte(r(command.Script)), nil
}

func (m *machine) facts(ctx context.Context) (_ *host.Facts, err error) {
	if m.parsed == nil {
		if m.parsed, err = host.Observe(ctx, runner(m.printFacts)); err != nil {
			return nil, err
		}
	}
	survey := slices.Collect(maps.Keys(m.survey))
	if m.hasRuntime() {
		survey = append(survey, "containerd")
	}
	switch r := m.runtime; {
	case m.switching:
		survey = append(survey, fmt.Sprint("runtime ", r.Containerd, " ", r.Runc, " ", r.CNIPlugins, " switching"))
	case r.Bundled():
		survey = append(survey, fmt.Sprint("runtime ", r.Containerd, " ", r.Runc, " ", r.CNIPlugins))
	case m.hasRuntime():
		survey = append(survey, "packaged 1.7.24")
	}
	facts := *m.parsed
	facts.Owner, facts.Hostname, facts.MachineID = m.owner, m.Node, m.ID
	facts.Addresses = []host.Address{{IP: m.PrivateAddress, Device: "eth0"}}
	facts.Sections = map[string]string{staging.Section().Name: strings.Join(survey, "\n"), disk.Section(config.Node{}, nil).Name: "listed"}
	return &facts, nil
}

// printFacts answers the script that reads a host's facts. The host has every package from the start.
func (m *machine) printFacts(script string) string {
	_, mark, _ := strings.Cut(script, `printf '\n`)
	mark, _, _ = strings.Cut(mark, " ")
	blocks := map[string]string{
		"os": "ID=debian\nVERSION_ID=13", "arch": "x86_64", "cores": "2", "memory": "MemTotal: 4194304 kB",
		"paths": "/run/systemd/system", "resolv": "nameserver 192.0.2.254", "end": "",
	}
	// An empty file asks for all that Kubernetes and the distribution's runtime need.
	for _, name := range host.RequiredPackages(&config.Cluster{}) {
		blocks["packages"] += "installed\t" + name + "\t\n"
	}
	for key, record := range m.parts {
		blocks["part "+key] = record.text
		for _, unit := range record.Units {
			blocks["unit-names"] += unit + "\x00"
			blocks["units"] += "ActiveState=active\nUnitFileState=enabled\n\n"
		}
		for _, file := range record.Files {
			if file.Link != "" {
				blocks["links"] += file.Path + "\x00" + file.Link + "\x00"
				continue
			}
			blocks["hashes"] += file.SHA256 + "  " + file.Path + "\x00"
			blocks["modes"] += strings.Join([]string{file.Path, file.Mode, "root", "0", "root", "0", ""}, "\x00")
		}
	}
	var output strings.Builder
	for name, text := range blocks {
		fmt.Fprintf(&output, "\n%s %s\n%s", mark, name, text)
	}
	return output.String()
}
