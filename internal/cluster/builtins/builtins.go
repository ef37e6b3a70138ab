// Package builtins decides which of the built-in add-ons a cluster is to have. A new cluster gets the defaults, one that
// runs keeps what it has, and the file overrules both. The answer goes into the file's Builtins, where all else reads it.
package builtins

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
)

// Expect goes by the file and the state alone, for a command that does not look into the cluster.
func Expect(file *config.Cluster, store *state.Store) {
	if file.Managed {
		return
	}
	cluster, _ := records.Clusters.Get(store, file.Name)
	recorded, _ := records.Builtins.Get(store, file.Name)
	file.Builtins, file.EarlierBuiltins = map[config.Builtin]bool{}, recorded
	for _, b := range config.Builtins() {
		file.Builtins[b] = wished(file, b, !cluster.Bootstrapped || recorded[b])
	}
}

// DropUnbundled turns off those that the bundle has no images for.
func DropUnbundled(file *config.Cluster) {
	held := bundled(file)
	for b, wanted := range file.Builtins {
		file.Builtins[b] = wanted && held[b]
	}
}

// wished returns the file's word. Where it has none, the add-on is on if it can be and the cluster is new or has it.
func wished(file *config.Cluster, b config.Builtin, newOrHasIt bool) bool {
	return *cmp.Or(file.Asks(b), new(newOrHasIt && file.HasByDefault(b)))
}

func bundled(file *config.Cluster) map[config.Builtin]bool {
	withAll := *file
	withAll.Builtins = map[config.Builtin]bool{config.Storage: true, config.Metrics: true, config.LoadBalancer: true}
	// The commands that need a bundle say why it cannot be described.
	profile, err := bundle.Describe(&withAll)
	held := map[config.Builtin]bool{}
	for _, b := range config.Builtins() {
		held[b] = err != nil || profile.Holds(file, b)
	}
	return held
}

// Settle decides with what the cluster and the file's own add-ons have, and notes in the snapshot what the user should know.
func Settle(snapshot *model.Snapshot, survey builtin.Survey) error {
	file, recorded, isNew := snapshot.File, snapshot.File.EarlierBuiltins, !snapshot.Bootstrapped
	held, chosen := bundled(file), map[config.Builtin]bool{}
	var lacking []string
	for _, b := range config.Builtins() {
		asked, installed, theirs := file.Asks(b) != nil, survey.Installed[b], survey.Theirs[b]
		if b == config.Storage && survey.DefaultClass != "" && !survey.NeedsDriver && !asked && !installed {
			theirs = cmp.Or(theirs, "the default StorageClass "+survey.DefaultClass)
		}
		switch {
		case installed && theirs != "":
			// The two have objects of the same names, which cannot be changed from the one's into the other's.
			return fmt.Errorf("%s would take the place of kubernetes.%s, which has to go first: apply `%[2]s: false` without that add-on", theirs, b)
		case !wished(file, b, isNew || recorded[b] || installed):
			if recorded == nil && !asked && file.HasByDefault(b) && held[b] && theirs == "" {
				lacking = append(lacking, "`"+string(b)+": true`")
			}
		case theirs != "":
			snapshot.Notes = append(snapshot.Notes, fmt.Sprintf("kubernetes.%s is left off, since %s does its work", b, theirs))
		case !held[b] && installed:
			return fmt.Errorf("the cluster has kubernetes.%s, and the bundle has no images for it. "+
				"Use a bundle from upstream that was made with it on, or set `%[1]s: false`", b)
		case !held[b]:
			snapshot.Notes = append(snapshot.Notes, fmt.Sprintf("kubernetes.%s is left off, since the bundle has no images for it. "+
				"One from upstream has them if it is made with that on", b))
		default:
			chosen[b] = true
		}
	}
	if len(lacking) > 0 {
		snapshot.Notes = append(snapshot.Notes, "this cluster lacks what a new one gets. To add it, set "+strings.Join(lacking, ", ")+" under kubernetes")
	}
	file.Builtins, snapshot.BuiltinsSettled = chosen, true
	return nil
}

// Features returns what a verification has to prove beside the pod network.
func Features(file *config.Cluster) kube.Features {
	return kube.Features{
		Storage: file.Wants(config.Storage), Metrics: file.Wants(config.Metrics), LoadBalancer: file.Wants(config.LoadBalancer),
		Policy: !file.Managed && slices.Contains([]v1.CNI{v1.CNIVXLAN, v1.CNICilium, v1.CNICalico}, file.Kubernetes.CNI),
	}
}
