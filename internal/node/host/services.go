package host

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
)

func serviceParts(s Spec, f *Facts) ([]Part, error) {
	var parts []Part
	repairs := s.runtimeRepairs(f)
	for _, name := range slices.Sorted(maps.Keys(s.Node.Services)) {
		p, err := servicePart(s, name, s.Node.Services[name])
		if err != nil {
			return nil, fmt.Errorf("service %s: %w", printable(name), err)
		}
		// A distribution's containerd runs once the packages are there, but a bundle's comes with the runtime's part.
		if (s.Runtime.Bundled() || RestartsContainerd(s.Node.Services[name])) && !repairs[name] {
			p.Needs = append(p.Needs, s.at("runtime"))
		}
		parts = append(parts, p)
	}
	return parts, nil
}

func isDisruptive(service v1.Service) bool { return service.Disruptive != nil && *service.Disruptive }

// RunsDisruptiveService reports whether an item does more to one of a node's disruptive services than start its units.
func (i Item) RunsDisruptiveService(node config.Node) bool {
	if c, ok := i.Change.(partChange); i.Action == engine.None || ok && c.unitsOnly {
		return false
	}
	for name, service := range node.Services {
		if isDisruptive(service) && i.Address == engine.At("service", node.Name, name) {
			return true
		}
	}
	return false
}

// RunsScript reports whether applying an item would run its script. One that has rebooted the host is not run again.
func (i Item) RunsScript() bool {
	c, ok := i.Change.(partChange)
	return ok && !c.unitsOnly && c.part.Script != "" && c.facts.record(c.key).RebootedFor != c.want.Digest
}

// RestartsContainerd reports whether containerd is among a service's units.
func RestartsContainerd(service v1.Service) bool {
	return slices.Contains(unitNames(service.Units), containerdUnit)
}

// runtimeRepairs returns the services that must not wait for a runtime that fails: those that have written some of its
// configuration, which may be the cause, and those that they come after.
func (s Spec) runtimeRepairs(f *Facts) map[string]bool {
	if len(s.Node.Services) == 0 {
		return nil
	}
	if runtime := f.record(key(s.at("runtime"), s.Node.Name)); runtime.Digest != "" && runtime.Failure == "" {
		return nil
	}
	repairs := map[string]bool{}
	var add func(name string)
	add = func(name string) {
		if !repairs[name] {
			repairs[name] = true
			for _, after := range s.Node.Services[name].After {
				add(after)
			}
		}
	}
	for name := range s.Node.Services {
		if slices.ContainsFunc(f.record(key(s.at("service", name), s.Node.Name)).Paths(), configuresContainerd) {
			add(name)
		}
	}
	return repairs
}

func configuresContainerd(path string) bool {
	return strings.HasPrefix(path, "/etc/containerd/") || strings.Contains(path, "/"+containerdUnit+".d/")
}

var unitType = regexp.MustCompile(`\.(service|socket|target|device|mount|automount|swap|timer|path|slice|scope)$`)

// unitNames spells each unit in full, so that two services which name one are seen to share it.
func unitNames(units []string) []string {
	names := slices.Clone(units)
	for i, name := range names {
		if !unitType.MatchString(name) {
			names[i] += ".service"
		}
	}
	return distinct(names)
}

func servicePart(s Spec, name string, service v1.Service) (Part, error) {
	p := Part{
		Address: s.at("service", name),
		// A file may belong to one of the users, or lie on one of the disks.
		Needs:      append([]engine.Address{s.at("packages"), s.at("dns"), s.at("proxy"), s.at("users"), s.at("hostname")}, s.disks()...),
		Packages:   sortedSet(service.Packages),
		Script:     service.Script,
		Check:      service.Check,
		Units:      unitNames(service.Units),
		Disruptive: isDisruptive(service),
	}
	for _, after := range service.After {
		p.Needs = append(p.Needs, s.at("service", after))
	}
	var shown []string
	for _, path := range slices.Sorted(maps.Keys(service.Files)) {
		file := service.Files[path]
		mode, err := strconv.ParseUint(cmp.Or(file.Mode, "644"), 8, 12)
		if err != nil {
			return p, fmt.Errorf("%s: %q is not a mode such as 0644", printable(path), file.Mode)
		}
		if file.Content == nil {
			return p, fmt.Errorf("%s has no content", printable(path))
		}
		p.Files = append(p.Files, File{Path: path, Content: []byte(*file.Content), Mode: fs.FileMode(mode), Owner: file.Owner, exactMode: true})
		shown = append(shown, printable(path))
	}
	p.Fields = map[string]string{"packages": strings.Join(p.Packages, " "), "files": strings.Join(shown, " "), "units": strings.Join(p.Units, " ")}
	if len(p.Units) > 0 {
		p.Disruption = "restarts " + strings.Join(p.Units, ", ")
	}
	return p, nil
}
