package kube

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const markKey = "strake"

// mark is an extension of a kubeconfig's entries. It tells whose they are when the cluster cannot be asked.
type mark struct {
	ClusterID string `json:"clusterID"`
	// Server and CA, a checksum, are what the entry had when it was merged.
	Server string `json:"server,omitempty"`
	CA     string `json:"ca,omitempty"`
}

func markOf(clusterID string, cluster *clientcmdapi.Cluster) mark {
	m := mark{ClusterID: clusterID, Server: cluster.Server}
	if len(cluster.CertificateAuthorityData) > 0 {
		m.CA = fmt.Sprintf("%x", sha256.Sum256(bytes.TrimSpace(cluster.CertificateAuthorityData)))
	}
	return m
}

func (m mark) fits(cluster *clientcmdapi.Cluster) bool {
	now := markOf(m.ClusterID, cluster)
	// Local clusters reuse addresses, so the server counts only where there is no CA to compare.
	if m.CA != "" && now.CA != "" {
		return m.CA == now.CA
	}
	return m.Server != "" && m.Server == now.Server
}

func (m mark) extensions() map[string]runtime.Object {
	data, _ := json.Marshal(m) // It holds only text.
	return map[string]runtime.Object{markKey: &runtime.Unknown{Raw: data, ContentType: runtime.ContentTypeJSON}}
}

func readMark(extensions map[string]runtime.Object) (m mark, ok bool) {
	raw, ok := extensions[markKey].(*runtime.Unknown)
	return m, ok && json.Unmarshal(raw.Raw, &m) == nil
}

// MergeMarked is Merge, with a mark by which Unmerge knows the entries.
func MergeMarked(kubeconfig []byte, clusterID string) (path string, err error) {
	config, err := currentOnly(kubeconfig)
	if err != nil {
		return "", err
	}
	if err := refuseOthersEntries(config); err != nil {
		return "", err
	}
	if current := config.Contexts[config.CurrentContext]; clusterID != "" {
		cluster := config.Clusters[current.Cluster]
		cluster.Extensions, current.Extensions = markOf(clusterID, cluster).extensions(), mark{ClusterID: clusterID}.extensions()
	}
	if kubeconfig, err = clientcmd.Write(*config); err != nil {
		return "", err
	}
	return Merge(kubeconfig)
}

// refuseOthersEntries fails if a merge would replace an entry that is for another cluster, and that Strake did not put there.
func refuseOthersEntries(ours *clientcmdapi.Config) error {
	theirs, err := clientcmd.NewDefaultPathOptions().GetStartingConfig()
	if err != nil {
		return fmt.Errorf("read your kubeconfig: %w", err)
	}
	current := ours.Contexts[ours.CurrentContext]
	taken := func(kind, name string) error {
		return fmt.Errorf("your kubeconfig has a %s %s that is for another cluster, so nothing is merged. "+
			"Rename or delete it, or write this kubeconfig to a file of its own", kind, name)
	}
	if old, cluster := theirs.Clusters[current.Cluster], ours.Clusters[current.Cluster]; old != nil {
		if _, marked := readMark(old.Extensions); !marked && old.Server != cluster.Server && !markOf("", cluster).fits(old) {
			return taken("cluster", current.Cluster)
		}
	}
	for name, other := range theirs.Contexts {
		if other.Cluster != current.Cluster && name == ours.CurrentContext {
			return taken("context", name)
		} else if other.Cluster != current.Cluster && other.AuthInfo == current.AuthInfo {
			return taken("user", other.AuthInfo)
		}
	}
	return nil
}

// Merged stands for what was merged into the user's kubeconfig for one cluster.
type Merged struct {
	name, id string
	// live describes the cluster itself, for entries without a mark.
	live mark
}

// FindMerged is called while the cluster exists. It calls fetch for the cluster's kubeconfig only if an entry has the
// cluster's name and no mark. Where that fails, such an entry stays.
func FindMerged(name, clusterID string, fetch func() ([]byte, error)) Merged {
	merged := Merged{name: name, id: clusterID}
	theirs, err := clientcmd.NewDefaultPathOptions().GetStartingConfig()
	if err != nil {
		return merged
	}
	unmarked := false
	for entry, cluster := range theirs.Clusters {
		_, marked := readMark(cluster.Extensions)
		unmarked = unmarked || !marked && merged.isNamed(entry)
	}
	if !unmarked {
		return merged
	}
	if kubeconfig, err := fetch(); err == nil {
		if config, err := currentOnly(kubeconfig); err == nil {
			merged.live = markOf(clusterID, config.Clusters[config.Contexts[config.CurrentContext].Cluster])
		}
	}
	return merged
}

// isNamed reports whether an entry has the administrator's name, or a person's.
func (m Merged) isNamed(entry string) bool {
	return entry == m.name || strings.HasSuffix(entry, "@"+m.name)
}

func (m Merged) owns(entry string, cluster *clientcmdapi.Cluster) bool {
	if found, marked := readMark(cluster.Extensions); marked {
		return found.ClusterID == m.id && found.fits(cluster)
	}
	return m.isNamed(entry) && m.live.fits(cluster)
}

// Unmerge removes the clusters that still are this one, with the context and the user of each, and returns the
// contexts' names. A context that the user has made stays, and works again after the next merge.
func (m Merged) Unmerge() (contexts []string, err error) {
	files := clientcmd.NewDefaultPathOptions()
	theirs, err := files.GetStartingConfig()
	if err != nil {
		return nil, fmt.Errorf("read your kubeconfig: %w", err)
	}
	ours := slices.DeleteFunc(slices.Collect(maps.Keys(theirs.Clusters)), func(entry string) bool { return !m.owns(entry, theirs.Clusters[entry]) })
	if len(ours) == 0 {
		return nil, nil
	}
	needed := map[string]bool{}
	for name, context := range theirs.Contexts {
		_, marked := readMark(context.Extensions)
		if !slices.Contains(ours, context.Cluster) {
			needed[context.AuthInfo] = true
		} else if marked || name == context.Cluster {
			contexts = append(contexts, name)
			delete(theirs.Contexts, name)
		}
	}
	for _, entry := range ours {
		if delete(theirs.Clusters, entry); !needed[entry] {
			delete(theirs.AuthInfos, entry)
		}
	}
	if slices.Contains(contexts, theirs.CurrentContext) {
		theirs.CurrentContext = ""
	}
	if err := clientcmd.ModifyConfig(files, *theirs, false); err != nil {
		return nil, fmt.Errorf("write your kubeconfig: %w", err)
	}
	slices.Sort(contexts)
	return contexts, nil
}
