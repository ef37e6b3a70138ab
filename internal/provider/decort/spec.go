package decort

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// Spec is a cluster as it should be, in the platform's terms. A cluster file and a Terraform resource each make one.
type Spec struct {
	api.NewCluster

	// ClusterID goes into the cluster's mark. Without one, the mark stays as it is.
	ClusterID string
	// Label names the cluster in a plan, and MastersPool its masters.
	Label, MastersPool string
	// Version, if set, has to be the catalogue item's.
	Version string
	// Sections take the place of Documents, and become documents once the catalogue item has told its version.
	Sections v1.Kubeadm
	// Groups has one at least. The first is made together with the cluster.
	Groups []Group
	// DefaultGroup is the one to report as that. Without it, it is the oldest.
	DefaultGroup string
	// Protection is that of the masters.
	Protection           Protection
	Stopped, Permanently bool
	// StartsForWorkers has a stopped cluster run while its workers change. Without it, those changes wait.
	StartsForWorkers bool
	Timeouts         v1.DECORTTimeouts
}

// Group is a group of workers as it should be.
type Group struct {
	api.NewGroup

	// Pool names it in a plan.
	Pool       string
	Protection Protection
}

// Protection is what a spec says of protect.
type Protection int

// With Unsaid, a plan removes the mark of protection, but is still bound by it.
const (
	Unsaid Protection = iota
	Protected
	Unprotected
)

func (p Protection) asked() bool { return p == Protected }

// holds reports whether machines must stay, given whether the cluster's mark protects them.
func (p Protection) holds(marked bool) bool { return p == Protected || p == Unsaid && marked }

// StandIn ends the name of the group that stands in for another while that is replaced.
const StandIn = "-stand-in"

func (g Group) standIn() Group {
	g.Name, g.Pool = g.Name+StandIn, g.Pool+StandIn
	return g
}

// isPool is false for a stand-in.
func (g Group) isPool() bool { return !strings.HasSuffix(g.Pool, StandIn) }

// DefaultMasters returns the default size of masters.
func DefaultMasters() api.Size { return api.Size{Num: 1, CPU: 2, RAM: 2048} }

// DefaultWorkers returns the default size of workers.
func DefaultWorkers() api.Size { return api.Size{Num: 1, CPU: 1, RAM: 1024} }

func (s *Spec) hasGroup(name string) bool {
	return slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Name == name })
}

func (s *Spec) hasPool(name string) bool {
	return slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Pool == name })
}

// limit returns how long an operation may take.
func (s *Spec) limit(own v1.Duration, otherwise time.Duration) time.Duration {
	return cmp.Or(own.Value(), s.Timeouts.Default.Value(), otherwise)
}

// unread returns what is fixed at creation and no call reads back, by its path in a cluster file.
func (s *Spec) unread() map[string]string {
	values := map[string]string{
		"kubernetes.apiServer.extraSANs": set(s.SANs),
		"oidcCertificate":                provider.Digest(strings.TrimSpace(s.OIDCCertificate)),
		"externalNetworkOnly":            strconv.FormatBool(s.ExternalOnly),
		"control-plane storage":          storage(s.Masters),
	}
	for _, section := range sections(s.Sections, &s.Documents) {
		fields, text := section.fields, *section.document
		if text != "" && json.Unmarshal([]byte(text), &fields) == nil {
			text = ""
		}
		values["kubernetes.kubeadm."+section.name] = provider.Digest(encode(fields) + text)
	}
	return values
}

// encode returns a map as JSON, or "" if it is empty. Its values came out of YAML, so they go into JSON.
func encode[M ~map[string]V, V any](values M) string {
	if len(values) == 0 {
		return ""
	}
	data, _ := json.Marshal(values)
	return string(data)
}

// Set returns labels, taints or names in one form, whatever their order and however a missing value is written.
func Set(items []string) []string {
	same := make([]string, len(items))
	for i, item := range items {
		same[i] = item
		if key, value, _ := strings.Cut(item, "="); slices.Contains([]string{":NoSchedule", ":PreferNoSchedule", ":NoExecute"}, value) {
			same[i] = key + value
		}
	}
	slices.Sort(same)
	return slices.Compact(same)
}

func set(items []string) string { return strings.Join(Set(items), ", ") }

func pairs(maps ...map[string]string) []string {
	var all []string
	for _, values := range maps {
		for key, value := range values {
			all = append(all, key+"="+value)
		}
	}
	slices.Sort(all)
	return all
}

func storage(size api.Size) string {
	if size.SEP == 0 {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("%d/%s", size.SEP, size.SEPPool), "/")
}
