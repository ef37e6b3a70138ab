package upcloud

import (
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// The labels of Strake's own. They are part of what a later release has to read.
const (
	labelPrefix = "strake-"

	clusterLabel = "strake-cluster"
	// idLabel tells the cluster's objects from those of another cluster with its name.
	idLabel = "strake-id"
	// tokenLabel is what the object was created with.
	tokenLabel = "strake-token"
	// nameLabel is the name of a server group, or of a data disk within its node.
	nameLabel = "strake-name"
	// tagsLabel lists the keys that came from the file, to tell them from other people's.
	tagsLabel = "strake-tags"
	nodeLabel = "strake-node"

	poolLabel     = "strake-pool"
	roleLabel     = "strake-role"
	imageLabel    = "strake-image"
	templateLabel = "strake-template"
	userLabel     = "strake-user"
	userDataLabel = "strake-user-data"
	protectLabel  = "strake-protect"
	// unbootedLabel is on a server from its creation until it is allowed to boot from its disk.
	unbootedLabel = "strake-unbooted"

	// serverLabel is the token of the server that a disk is for, also while it is not attached.
	serverLabel = "strake-server"
	keepLabel   = "strake-keep"
)

// marks are labels of Strake's own. An empty value stands for no label.
type marks map[string]string

func (u *upcloud) ours() client.Label { return client.Label{Key: clusterLabel, Value: u.Cluster.Name} }

// relabel returns the labels that an object should have: those it has, with the cluster's, own and tags.
func (u *upcloud) relabel(have client.Labels, own marks, tags map[string]string) client.Labels {
	labels := except(have, slices.AppendSeq(tagKeys(have), maps.Keys(tags)))
	for key, value := range tags {
		labels = append(labels, client.Label{Key: key, Value: value})
	}
	return withMarks(withMarks(labels, own), marks{clusterLabel: u.Cluster.Name, idLabel: u.Owner.ID, tagsLabel: joinKeys(tags)})
}

// withMarks sets or removes marks, and leaves the other labels as they are.
func withMarks(have client.Labels, own marks) client.Labels {
	labels := except(have, slices.Collect(maps.Keys(own)))
	for key, value := range own {
		if value != "" {
			labels = append(labels, client.Label{Key: key, Value: value})
		}
	}
	return settable(labels)
}

// except leaves out the labels with keys, which UpCloud matches without regard to case.
func except(labels client.Labels, keys []string) client.Labels {
	return slices.DeleteFunc(slices.Clone(labels), func(l client.Label) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.EqualFold(key, l.Key) })
	})
}

// settable sorts labels, and leaves out the system's own.
func settable(labels client.Labels) client.Labels {
	labels = slices.DeleteFunc(slices.Clone(labels), func(l client.Label) bool { return strings.HasPrefix(l.Key, "_") })
	slices.SortFunc(labels, func(a, b client.Label) int { return strings.Compare(a.Key, b.Key) })
	return labels
}

func sameLabels(have, want client.Labels) bool { return slices.Equal(settable(have), want) }

func joinKeys(tags map[string]string) string {
	return strings.Join(slices.Sorted(maps.Keys(tags)), ",")
}

func tagKeys(labels client.Labels) []string {
	return strings.FieldsFunc(labels.Get(tagsLabel), func(r rune) bool { return r == ',' })
}

// tagFields compares the labels that came from the file with its tags.
func tagFields(path string, have client.Labels, tags map[string]string) []engine.Field {
	var fields []engine.Field
	keys := slices.AppendSeq(tagKeys(have), maps.Keys(tags))
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		from, to := "", ""
		if i := slices.IndexFunc(have, func(l client.Label) bool { return l.Key == key }); i >= 0 {
			from = shown(have[i].Value)
		}
		if value, ok := tags[key]; ok {
			to = shown(value)
		}
		if from != to {
			fields = append(fields, engine.Field{Path: path + "." + key, From: from, To: to})
		}
	}
	return fields
}

// shown tells an empty value from none.
func shown(value string) string {
	if value == "" {
		return `""`
	}
	return value
}
