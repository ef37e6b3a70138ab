package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Observe reads a host's facts, verifies its records, and runs the read-only methods of other packages.
var Observe = rpc.Method[[]rpc.Invocation, Facts]{Name: "host.observe", Step: "read facts", ReadOnly: true}

// ResolvedUnit is the unit of systemd-resolved, whose state is always among the facts.
const ResolvedUnit = "systemd-resolved.service"

// RebootRequiredPath is the file by which packages ask for a reboot.
const RebootRequiredPath = "/run/reboot-required"

// Facts are what Observe finds. host.Facts describes those that it shares.
type Facts struct {
	Clock                 time.Time
	System, Release, Arch string
	Hostname, MachineID   string
	Boot                  BootID
	// Container names the manager of a machine that shares its kernel.
	Container string
	AppArmor  bool
	Memory    int64
	// OpenFiles is the hard limit of the first process.
	OpenFiles string
	Owner     Owner
	// ProgramMissing means that the host lacks this strake-node, which runs from a temporary copy.
	ProgramMissing bool
	// Paths are the loaded modules, and those of a few other paths that exist.
	Paths     []string
	Addresses []Address
	Routes    []Route
	Resolvers Resolvers
	Packages  []string

	// Records holds a Record for each part, as JSON, by its key.
	Records map[string]json.RawMessage
	// Files and Units are those that finished records name.
	Files map[string]FileState
	Units map[string]UnitState
	// Sections holds the other methods' responses, by name.
	Sections map[string]json.RawMessage

	// These are read only on a host with no Owner.
	Cores           int
	Listening       []int
	KubernetesFiles []string
}

// Address is one of a host's own IP addresses.
type Address struct {
	IP     netip.Addr
	Device string
}

// Route is one entry of a host's routing table.
type Route struct {
	To     netip.Prefix
	Device string
	// Gateway marks a route that goes through one.
	Gateway bool
}

// Resolvers has the text of a host's resolver files.
type Resolvers struct {
	// Current is /etc/resolv.conf, and Upstream is what systemd-resolved forwards to.
	Current, Upstream string
	// Displaced is the file that Strake's has replaced, if any.
	Displaced *string
	// LinksUpstream means that Current and Upstream are one file.
	LinksUpstream bool
}

// UnitState is what a part asks of a unit.
type UnitState struct{ Active, Enabled bool }

// text returns the content of a file that a host need not have.
func text(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func line(path string) string { return strings.TrimSpace(text(path)) }

// glob is for patterns that are known to be valid.
func glob(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern)
		paths = append(paths, matches...)
	}
	return paths
}

// resolves reports whether path leads to something.
func resolves(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func hasSystemd() bool { return resolves("/run/systemd/system") }

// valueAfter returns the rest of the line of text that begins with label.
func valueAfter(text, label string) string {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, label); ok {
			return strings.TrimSpace(rest)
		}
	}
	return ""
}

func (a agent) observe(ctx context.Context, call *rpc.Call, sections []rpc.Invocation) (Facts, error) {
	// Such a host would pass for one that works, and the next node's turn could begin.
	if a.ending(ctx) {
		return Facts{}, ErrRebooting
	}
	release := text("/etc/os-release")
	f := Facts{
		Clock:  time.Now(),
		System: strings.Trim(valueAfter(release, "ID="), `"'`), Release: strings.Trim(valueAfter(release, "VERSION_ID="), `"'`),
		Arch:     runtime.GOARCH,
		Hostname: line(hostnamePath), MachineID: line("/etc/machine-id"), Boot: CurrentBootID(),
		Container: containerManager(ctx), AppArmor: line("/sys/module/apparmor/parameters/enabled") == "Y",
		ProgramMissing: programMissing(),
		Paths: glob("/run/systemd/system", "/etc/cloud/cloud.cfg.d", "/etc/dhcp/dhclient-enter-hooks.d", "/etc/NetworkManager/conf.d",
			RebootRequiredPath, "/proc/sys/net/bridge", "/sys/module/*"),
		Resolvers: readResolvers(),
		Sections:  map[string]json.RawMessage{},
	}
	if limits := strings.Fields(valueAfter(text("/proc/1/limits"), "Max open files")); len(limits) > 1 {
		f.OpenFiles = limits[1]
	}
	var err error
	if f.Owner, err = readOwner(); err != nil {
		return f, err
	}
	if f.Owner == (Owner{}) {
		f.Cores = runtime.NumCPU()
		f.KubernetesFiles = glob("/etc/kubernetes/*.conf", "/etc/kubernetes/manifests/[^.]*", "/etc/kubernetes/pki/[^.]*")
	}
	f.Packages, err = a.distro.Installed(ctx)
	if err := errors.Join(err, readKernel(&f), a.verifyRecords(ctx, call, &f)); err != nil {
		return f, err
	}
	for _, section := range sections {
		if f.Sections[section.Method], err = call.Invoke(ctx, section); err != nil {
			return f, fmt.Errorf("cannot read the facts of %s: %w", section.Method, err)
		}
	}
	return f, nil
}

func containerManager(ctx context.Context) string {
	if manager := line("/run/systemd/container"); manager != "" {
		return manager
	}
	manager, err := system.Run(ctx, "systemd-detect-virt", "--container")
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(manager))
}

func readResolvers() Resolvers {
	const current, upstream = "/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"
	r := Resolvers{Current: text(current), Upstream: text(upstream), LinksUpstream: sameFile(current, upstream)}
	displaced := displacedDir + current
	if target, err := os.Readlink(displaced); err == nil {
		if displaced = target; !filepath.IsAbs(target) {
			displaced = filepath.Join("/etc", target)
		}
	}
	if resolves(displaced) {
		r.Displaced = new(text(displaced))
	}
	return r
}

// verifyRecords reads each record, runs its checks, and looks at its files and units.
func (a agent) verifyRecords(ctx context.Context, call *rpc.Call, f *Facts) error {
	records, err := readRecords()
	if err != nil {
		return err
	}
	f.Records, f.Files, f.Units = map[string]json.RawMessage{}, map[string]FileState{}, map[string]UnitState{}
	units := []string{ResolvedUnit}
	for key, r := range records {
		if r.Digest != "" {
			r.Failure = r.failure(ctx, call)
			units = append(units, r.Units...)
			if err := inspectFiles(ctx, r.Paths(), f.Files); err != nil {
				return err
			}
		}
		// Strake has no use for these, and a plan holds the records of every host.
		r.Verify, r.Check = nil, ""
		if f.Records[key], err = json.Marshal(r); err != nil {
			return err
		}
	}
	if !hasSystemd() {
		return nil
	}
	slices.Sort(units)
	for _, name := range slices.Compact(units) {
		unit, err := a.systemd.Unit(ctx, name)
		if err != nil {
			return err
		}
		// A job that ends when it is done is never active for long.
		done := unit.Type == "oneshot" && !unit.RemainAfterExit && unit.Result == "success"
		f.Units[name] = UnitState{Active: done || unit.Active(), Enabled: enabled(unit)}
	}
	return nil
}

// enabled also holds for a unit that has nothing to enable.
func enabled(unit system.Unit) bool {
	return slices.Contains([]string{"enabled", "static", "indirect", "generated", "alias"}, unit.UnitFileState)
}
