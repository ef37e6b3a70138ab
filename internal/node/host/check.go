package host

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/config"
)

// Candidate is a host that is to be a node. Facts are nil, and Address is invalid, until they are known.
type Candidate struct {
	Node    config.Node
	Facts   *Facts
	Address netip.Addr
}

const (
	// maxSkew is well within the five minutes by which kubeadm backdates certificates.
	maxSkew = 30 * time.Second
	// kubeadm asks for these of a control plane.
	minCores  = 2
	minMemory = 1700 << 20
)

// Check returns every objection to every host, or nil. It contacts nothing.
func Check(c *config.Cluster, hosts []Candidate) error {
	var objections []error
	holders := map[string]string{}
	for _, h := range hosts {
		var found []string
		unique := func(what, value, remedy string) {
			if other, taken := holders[what+value]; taken && value != "" {
				found = append(found, fmt.Sprintf("its %s %s is also that of %s: %s", what, value, other, remedy))
			} else {
				holders[what+value] = h.Node.Name
			}
		}
		unique("host name", strings.ToLower(hostname(h.Node)), "give each node its own hostname")
		if h.Address.IsValid() {
			unique("address", h.Address.String(), "set privateAddress or network.cidr")
		}
		if h.Facts != nil {
			unique("machine id", h.Facts.MachineID, "if they are clones, empty /etc/machine-id on one and restart it")
			found = slices.Concat(found, h.system(), h.ownership(c), h.container(c))
			// A running cluster is not held up by what it has been living with, or has caused itself.
			if c.InstallsKubernetes() && h.Facts.Owner == (Owner{}) {
				found = slices.Concat(found, h.resources(c), h.ranges(c))
			}
		}
		for _, text := range found {
			objections = append(objections, errors.New(h.Node.Name+": "+text))
		}
	}
	return errors.Join(objections...)
}

func (h Candidate) system() (found []string) {
	f := h.Facts
	system := strings.TrimSpace(cmp.Or(f.System, "an unknown system") + " " + f.Release)
	if !slices.Contains(config.Systems(), f.System+"-"+f.Release) {
		found = append(found, "it runs "+printable(system)+"; Strake supports "+strings.Join(slices.Sorted(slices.Values(config.Systems())), ", "))
	} else if !f.paths.has("/run/systemd/system") {
		found = append(found, "it was not booted with systemd, which Strake needs")
	}
	if f.Arch != "amd64" && f.Arch != "arm64" {
		found = append(found, "its architecture is "+f.Arch+"; Strake supports amd64 and arm64")
	}
	if h.Address.IsValid() && !f.has(h.Address) {
		found = append(found, f.lacks(h.Address))
	}
	return found
}

// ClockProblem says how far the host's clock is from this computer's, or returns "" if they are close enough.
func (f *Facts) ClockProblem() string {
	if f.Skew.Abs() <= maxSkew {
		return ""
	}
	direction := "ahead of"
	if f.Skew < 0 {
		direction = "behind"
	}
	return fmt.Sprintf("its clock is %s %s this computer's: set both right, for instance with NTP", f.Skew.Abs().Round(time.Second), direction)
}

func (h Candidate) ownership(c *config.Cluster) []string {
	switch owner := h.Facts.Owner; {
	case owner.Cluster == c.Name && owner.Node == h.Node.Name:
	case owner.Cluster == c.Name:
		return []string{fmt.Sprintf("the host is already this cluster's node %s: remove that node first, or keep its name", printable(owner.Node))}
	case owner != Owner{}:
		return []string{fmt.Sprintf("the host is node %s of the cluster %s: remove it from that cluster first", printable(owner.Node), printable(owner.Cluster))}
	case c.InstallsKubernetes() && len(h.Facts.kubernetesFiles) > 0:
		return []string{fmt.Sprintf("the host has %s, from a cluster that Strake did not make: if that cluster is gone, run `kubeadm reset` there",
			printable(h.Facts.kubernetesFiles[0]))}
	}
	return nil
}

// container refuses what only the owner of the shared kernel could do.
func (h Candidate) container(c *config.Cluster) (found []string) {
	if !h.Facts.Container {
		return nil
	}
	modules := h.Node.Modules
	// The kernel loads overlay and vxlan by itself when they are first used.
	if c.InstallsKubernetes() {
		modules = distinct(append([]string{"br_netfilter"}, modules...))
	}
	for _, module := range modules {
		name := strings.ReplaceAll(module, "-", "_")
		if !h.Facts.paths.has("/sys/module/"+name) && (name != "br_netfilter" || !h.Facts.paths.has("/proc/sys/net/bridge")) {
			found = append(found, fmt.Sprintf("it is a container and cannot load the module %s: run `modprobe %[1]s` on the computer that runs it", module))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.Node.Sysctls)) {
		if !ownSysctl(name) {
			found = append(found, fmt.Sprintf("it is a container, and %s is shared with the computer that runs it: set it there, and remove it from sysctls", name))
		}
	}
	return found
}

func (h Candidate) resources(c *config.Cluster) (found []string) {
	f := h.Facts
	ports := []int{6444, config.KubeletPort}
	if h.Node.ControlPlane() {
		ports = append(ports, config.EtcdClientPort, config.EtcdPeerPort, config.APIPort, config.ControllerManagerPort, config.SchedulerPort)
		if f.cores < minCores && !ignored(c, "NumCPU") {
			found = append(found, fmt.Sprintf("it has %d core, and kubeadm needs %d for a control plane", f.cores, minCores))
		}
		if f.Memory < minMemory && !ignored(c, "Mem") {
			found = append(found, fmt.Sprintf("it has %d MiB of memory, and kubeadm needs %d for a control plane", f.Memory>>20, minMemory>>20))
		}
	}
	for _, port := range ports {
		if slices.Contains(f.listening, port) {
			found = append(found, fmt.Sprintf("port %d is in use, and Kubernetes needs it: stop the program that listens there", port))
		}
	}
	return found
}

// ignored reports whether the file has kubeadm pass over one of its own checks.
func ignored(c *config.Cluster, check string) bool {
	registration, _ := c.Kubernetes.Kubeadm.Init["nodeRegistration"].(map[string]any)
	names, _ := registration["ignorePreflightErrors"].([]any)
	return slices.ContainsFunc(names, func(value any) bool {
		name, _ := value.(string)
		return strings.EqualFold(name, check) || strings.EqualFold(name, "all")
	})
}

// ranges finds the host's addresses and routes that would take traffic meant for pods or Services.
func (h Candidate) ranges(c *config.Cluster) (found []string) {
	ours := func(device string) bool { return device == "cni0" || device == "strake.vx" }
	for _, r := range [][2]string{{"podCIDR", c.Kubernetes.PodCIDR}, {"serviceCIDR", c.Kubernetes.ServiceCIDR}} {
		field := r[0]
		network, err := netip.ParsePrefix(r[1])
		if err != nil {
			continue
		}
		object := func(format string, what fmt.Stringer, device string) {
			found = append(found, fmt.Sprintf(format+" on %s is inside kubernetes.%s %s: choose another range", what, cmp.Or(device, "the host"), field, network))
		}
		for _, route := range h.Facts.Routes {
			// A host with no default route needs one for the Services' whole range, before kube-proxy sees a packet.
			forServices := field == "serviceCIDR" && route.To == network && !route.Gateway
			if route.To.Bits() >= network.Bits() && network.Contains(route.To.Addr()) && !ours(route.Device) && !forServices {
				object("its route to %s", route.To, route.Device)
			}
		}
		for _, a := range h.Facts.Addresses {
			if network.Contains(a.IP) && !ours(a.Device) {
				object("its address %s", a.IP, a.Device)
			}
		}
		if field == "serviceCIDR" && h.Address.IsValid() && h.Address.Is4() != network.Addr().Is4() {
			found = append(found, fmt.Sprintf("its address %s and kubernetes.serviceCIDR %s are of different IP versions: set privateAddress or network.cidr", h.Address, network))
		}
	}
	return found
}
