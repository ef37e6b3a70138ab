// Package inventory writes an Ansible inventory with Kubespray's groups, and the files that its SSH options name.
package inventory

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// Host is one node and its machine.
type Host struct {
	Node    config.Node
	Machine provider.Machine
	// Address is the one that Kubernetes uses. If it is not valid, the machine's private address stands for it.
	Address netip.Addr
}

// Kubespray's groups.
const (
	controlPlanes = "kube_control_plane"
	workers       = "kube_node"
	etcd          = "etcd"
	wholeCluster  = "k8s_cluster"
)

type variable struct {
	name, value string
	number      bool
}

type entry struct {
	name      string
	variables []variable
}

type group struct {
	name  string
	hosts []string
}

// Render returns the inventory, as INI unless format says otherwise. It writes the files that the inventory names
// into dir: known_hosts, and the client key if Strake made it. It contacts nothing.
func Render(a *access.Access, hosts []Host, format v1.InventoryFormat, dir string) ([]byte, error) {
	if format != "" && format != v1.InventoryINI && format != v1.InventoryYAML {
		return nil, fmt.Errorf("%q is not a format of inventory: use ini or yaml", format)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	hosts = slices.SortedFunc(slices.Values(hosts), func(a, b Host) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	files := &sshFiles{dir: dir, knownHosts: map[string]bool{}, sockets: map[string]bool{}}
	entries := make([]entry, len(hosts))
	for i, host := range hosts {
		route, err := a.Route(host.Node, host.Machine)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", host.Node.Name, err)
		}
		variables, err := files.variables(route)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", host.Node.Name, err)
		}
		entries[i] = entry{host.Node.Name, append(variables, kubesprayVariables(host)...)}
	}
	if err := files.write(); err != nil {
		return nil, fmt.Errorf("write the inventory's SSH files: %w", err)
	}
	if format == v1.InventoryYAML {
		return renderYAML(entries, groups(hosts)), nil
	}
	return renderINI(entries, groups(hosts)), nil
}

// Write replaces the file that to names with what Render returns.
func Write(a *access.Access, hosts []Host, to v1.Inventory, dir string) error {
	if extension := filepath.Ext(to.Path); to.Format == "" && (extension == ".yaml" || extension == ".yml") {
		to.Format = v1.InventoryYAML
	}
	text, err := Render(a, hosts, to.Format, dir)
	if err != nil {
		return err
	}
	if err := replace(to.Path, text); err != nil {
		return fmt.Errorf("write the inventory: %w", err)
	}
	return nil
}

// replace writes over nothing but an empty file or an earlier inventory, and keeps a symbolic link to one.
func replace(path string, text []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a file: choose another inventory.path", path)
		}
		old, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if len(old) > 0 && !IsGenerated(bytes.NewReader(old)) {
			return fmt.Errorf("%s was not written by Strake: move it away, or choose another inventory.path", path)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(path, text, 0o644)
}

func kubesprayVariables(host Host) []variable {
	var variables []variable
	if address := cmp.Or(host.Address, host.Machine.PrivateAddress); address.IsValid() {
		suffix := ""
		if address.Is6() {
			suffix = "6"
		}
		// ip is what services bind to, and access_ip what the other nodes connect to.
		variables = []variable{
			{name: "ip" + suffix, value: address.String()}, {name: "access_ip" + suffix, value: address.String()},
		}
	}
	if host.Node.ControlPlane() {
		// kubeadm names a member after its node.
		variables = append(variables, variable{name: "etcd_member_name", value: host.Node.Name})
	}
	return variables
}

func groups(hosts []Host) []group {
	var planes, nodes []string
	pools := map[string][]string{}
	for _, host := range hosts {
		if host.Node.ControlPlane() {
			planes = append(planes, host.Node.Name)
		} else {
			nodes = append(nodes, host.Node.Name)
		}
		// The prefix keeps a pool called etcd or all apart from those groups, and Ansible allows no hyphen.
		pool := "pool_" + strings.ReplaceAll(host.Node.Pool, "-", "_")
		pools[pool] = append(pools[pool], host.Node.Name)
	}
	if len(nodes) == 0 {
		nodes = planes
	}
	all := []group{{controlPlanes, planes}, {etcd, planes}, {workers, nodes}}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		all = append(all, group{name, pools[name]})
	}
	return all
}

func port(number int) variable {
	return variable{name: "ansible_port", value: strconv.Itoa(number), number: true}
}

// IsGenerated reports whether r holds an inventory that Strake wrote.
func IsGenerated(r io.Reader) bool {
	start, _ := bufio.NewReader(r).Peek(len(signature))
	return string(start) == signature
}
