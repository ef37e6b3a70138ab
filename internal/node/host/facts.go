package host

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

//go:embed facts.sh
var factsScript string

// Facts are what Observe found on a host.
type Facts struct {
	// System and Release are ID and VERSION_ID of os-release: debian, 12.
	System, Release string
	// Arch is amd64, arm64, or the kernel's name for any other.
	Arch string
	// Container marks a machine that shares its kernel.
	Container           bool
	Hostname, MachineID string
	// Owner is zero on a host that no cluster has claimed.
	Owner Owner
	// Memory is in bytes.
	Memory int64
	// Skew is how far the host's clock is known to be ahead of this computer's.
	Skew      time.Duration
	Addresses []Address
	// Routes leaves out the IPv4 routes through a gateway on a host that has an Owner.
	Routes []Route
	// Sections holds what each Section printed, by its name.
	Sections map[string]string

	// paths are those of the few that the script looks for which exist.
	paths nameSet
	// confined marks an LXC container, as of Proxmox or Incus, on a kernel with AppArmor. Its own label tells no more:
	// inside a stacked profile, that reads "unconfined".
	confined bool
	// openFiles is the hard limit of the first process.
	openFiles string
	resolvers resolvers
	// packages has the installed ones, and the names that they provide.
	packages nameSet
	// A plan keeps the facts of every host, and most of their records and files are alike, so those are shared.
	records map[string]unique.Handle[string]
	files   map[string]unique.Handle[fileState]
	units   map[string]unitState

	// These are read only on a host with no Owner.
	cores           int
	listening       map[int]bool
	kubernetesFiles []string
}

// Owner is the mark of the cluster that a host belongs to.
type Owner struct {
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	// ID tells clusters of one name apart. A host that was claimed before clusters had ids has none.
	ID string `json:"id,omitempty"`
	// Protect keeps the host in its cluster, whatever the state says.
	Protect bool `json:"protect,omitempty"`
}

// Address is one of a host's own IP addresses. Device is empty where the host does not tell.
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

// Observe reads a host's facts with one command, which changes nothing.
func Observe(ctx context.Context, run remote.Runner, sections ...Section) (*Facts, error) {
	// No file on the host can hold a mark that was made just now.
	mark := rand.Text()
	var script strings.Builder
	fmt.Fprintf(&script, "block() { printf '\\n%s %%s\\n' \"$1\"; }\n(\n%s)\n", mark, factsScript)
	var typed []rpc.Invocation
	for _, section := range sections {
		if section.Read.Method != "" {
			typed = append(typed, section.Read)
			continue
		}
		// In a condition errexit would have no effect, so the status is tested afterwards.
		fmt.Fprintf(&script, "block %s\nset +e\n(set -e; eval %s) </dev/null\n[ $? = 0 ] || { echo %s >&2; exit 1; }\nset -e\n",
			remote.Quote("section "+section.Name), remote.Quote(section.Script), remote.Quote("cannot read the facts of "+section.Name))
	}
	script.WriteString("block end\n")

	began := time.Now()
	out, err := run.Run(ctx, remote.Command{Step: "read facts", Script: script.String()})
	if err != nil {
		return nil, err
	}
	blocks := map[string]string{}
	// Each block is a string of its own, so that a word kept from one does not keep the whole output.
	for _, block := range bytes.Split(out, []byte("\n"+mark+" "))[1:] {
		name, text, _ := strings.Cut(string(block), "\n")
		blocks[name] = text
	}
	f, err := parseFacts(blocks)
	if err != nil {
		return nil, fmt.Errorf("read facts: %w", err)
	}
	f.Skew = skew(blocks["clock"], began, time.Now())
	if len(typed) > 0 {
		results, err := agent.Sections.Call(ctx, run.(rpc.Caller), typed)
		if err != nil {
			return nil, err
		}
		for name, result := range results {
			f.Sections[shared(name)] = shared(string(result))
		}
	}
	return f, nil
}

func parseFacts(blocks map[string]string) (*Facts, error) {
	if _, ok := blocks["end"]; !ok {
		return nil, errors.New("the host's answer was cut short")
	}
	line := func(name string) string { return strings.TrimSpace(blocks[name]) }
	release := properties(blocks["os"])
	f := &Facts{
		System: shared(strings.Trim(release["ID"], `"'`)), Release: shared(strings.Trim(release["VERSION_ID"], `"'`)),
		Arch:      line("arch"),
		Container: line("container") != "",
		Hostname:  line("hostname"), MachineID: line("machine-id"),

		Routes:   parseRoutes(blocks["routes4"], blocks["routes6"]),
		Sections: map[string]string{},

		paths:           newNameSet(strings.Fields(blocks["paths"])...),
		confined:        strings.HasPrefix(line("container"), "lxc") && line("apparmor") == "Y",
		openFiles:       shared(wordAfter(blocks["limits"], "Max open files", 1)),
		packages:        parsePackages(blocks["packages"]),
		records:         map[string]unique.Handle[string]{},
		files:           parseFiles(blocks["links"], blocks["modes"], blocks["hashes"]),
		listening:       parseListeners(blocks["listeners"]),
		kubernetesFiles: strings.Fields(blocks["kubernetes"]),
	}
	switch f.Arch {
	case "x86_64":
		f.Arch = "amd64"
	case "aarch64":
		f.Arch = "arm64"
	}
	kibibytes, _ := strconv.ParseInt(wordAfter(blocks["memory"], "MemTotal:", 0), 10, 64)
	f.Memory = kibibytes << 10
	f.cores, _ = strconv.Atoi(line("cores"))
	f.Addresses = parseAddresses(blocks["ipv4"], blocks["ipv6"], blocks["devices"], f.Routes)
	var err error
	if f.units, err = parseUnits(blocks["unit-names"], blocks["units"]); err != nil {
		return nil, err
	}
	f.resolvers = parseResolvers(blocks, f.units[resolvedUnit])
	if owner, ok := blocks["owner"]; ok {
		if err := json.Unmarshal([]byte(owner), &f.Owner); err != nil {
			return nil, fmt.Errorf("%s is damaged; remove it if the host belongs to no cluster: %w", ownerFile, err)
		}
	}
	for name, text := range blocks {
		if section, ok := strings.CutPrefix(name, "section "); ok {
			f.Sections[shared(section)] = shared(text)
		} else if key, ok := strings.CutPrefix(name, "part "); ok {
			f.records[shared(key)] = unique.Make(text)
		}
	}
	return f, nil
}

// shared returns a copy of text that keeps no longer text alive, and that other hosts' facts may have too.
func shared(text string) string { return unique.Make(text).Value() }

// properties reads lines of KEY=VALUE.
func properties(text string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = value
	}
	return values
}

// wordAfter returns word n, from 0, of those that follow label in text.
func wordAfter(text, label string, n int) string {
	_, rest, _ := strings.Cut(text, label)
	for word := range strings.FieldsSeq(rest) {
		if n--; n < 0 {
			return word
		}
	}
	return ""
}

func parsePackages(text string) nameSet {
	installed := make([]string, 0, 2*strings.Count(text, "\n"))
	for line := range strings.Lines(text) {
		rest, ok := strings.CutPrefix(line, "installed\t")
		if !ok {
			continue
		}
		name, provides, _ := strings.Cut(rest, "\t")
		installed = append(installed, name)
		// This is how Docker's containerd.io stands for containerd and runc.
		for provided := range strings.SplitSeq(provides, ",") {
			if name, _, _ := strings.Cut(strings.TrimSpace(provided), " "); name != "" {
				installed = append(installed, name)
			}
		}
	}
	return newNameSet(installed...)
}

// skew is by how much a clock that was read between began and ended lay outside that span.
func skew(clock string, began, ended time.Time) time.Duration {
	seconds, err := strconv.ParseFloat(clock, 64)
	if err != nil {
		return 0
	}
	read := time.UnixMilli(int64(seconds * 1000))
	return max(read.Sub(ended), 0) + min(read.Sub(began.Truncate(time.Millisecond)), 0)
}
