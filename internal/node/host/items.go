package host

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
)

// Items compares a host with its spec. With no facts, for a host that cannot be read yet, each is a Create that must
// be made again before it is applied. Apart from the Deletes and strake-node's, the addresses do not depend on the facts.
func Items(spec Spec, f *Facts) ([]Item, error) {
	facts := f
	if f == nil {
		facts = &Facts{}
	}
	parts, err := spec.parts(facts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", spec.Node.Name, err)
	}
	kept, err := filesAndUnitsOf(parts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", spec.Node.Name, err)
	}

	if err := facts.refuseFilesUnderMounts(spec.Node); err != nil {
		return nil, err
	}

	var items []Item
	unwanted := maps.Clone(facts.records)
	for _, p := range parts {
		c := partChange{spec: spec, facts: facts, key: key(p.Address, spec.Node.Name), part: p, claims: kept}
		if delete(unwanted, c.key); spec.Only != "" && spec.Only != p.Address {
			continue
		}
		c.want = p.record(spec.Node.Name)
		item := Item{Address: p.Address, Needs: p.Needs}
		item.Diff, c.unitsOnly = facts.compare(p, c.want, c.key)
		switch {
		case f == nil || p.Pending:
			item.Change = pendingChange{p.Address}
		case item.Action == engine.None:
			item.Change = noChange{}
		default:
			item.Change = c
		}
		items = append(items, item)
	}
	for _, key := range slices.Sorted(maps.Keys(unwanted)) {
		items = append(items, removal(spec.Node.Name, key, facts.record(key), kept))
	}
	// A new host gets the program with its first change.
	if facts.programMissing && facts.Owner != (Owner{}) {
		items = append(items, Item{Address: spec.at("strake-node"), Change: programChange{}, Diff: engine.Diff{
			Action: engine.Update, Reason: "the host lacks the strake-node of this version of Strake; nothing restarts",
		}})
	}
	return items, nil
}

// refuseFilesUnderMounts keeps the removal of a file from reaching into a folder that is mounted over it in the same plan.
func (f *Facts) refuseFilesUnderMounts(node config.Node) error {
	for mount := range node.Mounts {
		for key := range f.records {
			for _, file := range f.record(key).Files {
				if strings.HasPrefix(file.Path+"/", mount+"/") {
					return fmt.Errorf("%s still has the file %s of %s, which the mount %s would cover: apply its removal first, and then add the mount",
						node.Name, file.Path, addressOf(key, node.Name), mount)
				}
			}
		}
	}
	return nil
}

func (s Spec) at(kind string, names ...string) engine.Address {
	return engine.At(kind, append([]string{s.Node.Name}, names...)...)
}

func (s Spec) parts(f *Facts) ([]Part, error) {
	if err := s.checkWords(); err != nil {
		return nil, err
	}
	node, kubernetes := s.Node, s.Cluster.InstallsKubernetes()
	var parts []Part
	for _, kind := range []struct {
		wanted bool
		part   func(Spec, *Facts) Part
	}{
		{true, hostsfilePart},
		{true, hostnamePart},
		{len(node.DNS.Servers) > 0 || len(s.searchDomains()) > 0, dnsPart},
		{s.proxied(), proxyPart},
		{node.TimeZone != "", timezonePart},
		{len(node.Users) > 0, usersPart},
		{kubernetes && node.Swap != v1.SwapKeep, swapPart},
		{len(s.packages()) > 0, packagesPart},
		{kubernetes || len(node.Modules) > 0 || len(node.Sysctls) > 0, kernelPart},
		{kubernetes, runtimePart},
		{kubernetes && node.ControlPlane(), kubectlPart},
	} {
		if kind.wanted {
			parts = append(parts, kind.part(s, f))
		}
	}
	services, err := serviceParts(s, f)
	if err != nil {
		return nil, err
	}
	parts = append(parts, services...)
	for i := range parts {
		s.waitForDisks(&parts[i], f)
	}

	// The parts above name all that they could need. Only what this host has stays.
	exists := map[engine.Address]bool{}
	for _, p := range parts {
		exists[p.Address] = true
	}
	for i := range parts {
		parts[i].Needs = slices.DeleteFunc(parts[i].Needs, func(a engine.Address) bool {
			return !exists[a] && a.Kind() != "disk" && a != RuntimeFilesAddress(node.Name)
		})
	}
	return append(parts, s.Extra...), nil
}

// filesAndUnitsOf lists the parts' files and units. Two parts with one file would undo each other's work at every apply.
func filesAndUnitsOf(parts []Part) (claims, error) {
	var all claims
	var problems []error
	writers := map[string]engine.Address{}
	for _, p := range parts {
		all.units = slices.Concat(all.units, p.Units, p.Enable)
		for _, file := range p.Files {
			if !path.IsAbs(file.Path) || path.Clean(file.Path) != file.Path || strings.Contains(file.Path, "\x00") || !utf8.ValidString(file.Path) {
				problems = append(problems, fmt.Errorf("%s: %q is not a plain, absolute path", p.Address, file.Path))
			} else if other, taken := writers[file.Path]; taken {
				problems = append(problems, fmt.Errorf("%s and %s both write %s: leave it to one of them", other, p.Address, printable(file.Path)))
			}
			writers[file.Path] = p.Address
			all.paths = append(all.paths, file.Path)
		}
	}
	return all, errors.Join(problems...)
}
