package kube

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/strake-k8s/strake/internal/testenv"
)

func login(t *testing.T, name, ca string) []byte {
	t.Helper()
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://127.0.0.1:6443", CertificateAuthorityData: []byte(ca)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: "token"}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	testenv.Must(t, err)
	return data
}

func TestUnmergeTakesOnlyWhatIsStillTheClusters(t *testing.T) {
	const all = "[ann@demo demo other]"
	for name, c := range map[string]struct {
		// id is that of the merge, and live the CA of the cluster if it answers.
		id, live string
		edit     func(*clientcmdapi.Config)
		// want has the contexts, the clusters, the users and the current context that are left.
		want string
	}{
		"marked":                      {id: "ours", want: "[other] [other] [other] "},
		"marked by another cluster":   {id: "theirs", live: "ca", want: all + " " + all + " " + all + " demo"},
		"unmarked, with the same CA":  {live: "ca", want: "[other] [other] [other] "},
		"unmarked, with another CA":   {live: "new", want: all + " " + all + " " + all + " demo"},
		"unmarked, and no one to ask": {want: all + " " + all + " " + all + " demo"},
		"with a new server": {id: "ours", want: "[other] [other] [other] other", edit: func(k *clientcmdapi.Config) {
			k.Clusters["demo"].Server, k.CurrentContext = "https://127.0.0.2", "other"
		}},
		"with no CA": {id: "ours", want: "[other] [other] [other] ", edit: func(k *clientcmdapi.Config) { k.Clusters["demo"].CertificateAuthorityData = nil }},
		"pointed at another cluster": {id: "ours", want: "[demo other] [demo other] [demo other] demo", edit: func(k *clientcmdapi.Config) {
			k.Clusters["demo"].CertificateAuthorityData = []byte("new")
		}},
		"renamed": {id: "ours", want: "[other] [other] [other] ", edit: func(k *clientcmdapi.Config) {
			k.Contexts["dev"], k.CurrentContext = k.Contexts["demo"], "dev"
			delete(k.Contexts, "demo")
		}},
		"with a user that another context has": {id: "ours", want: "[other] [other] [demo other] ", edit: func(k *clientcmdapi.Config) {
			k.Contexts["other"].AuthInfo = "demo"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
			t.Setenv("KUBECONFIG", second)
			_, err := MergeMarked(login(t, "demo", "ca"), c.id)
			_, otherErr := MergeMarked(login(t, "other", "other"), "other")
			t.Setenv("KUBECONFIG", first)
			_, personErr := MergeMarked(login(t, "ann@demo", "ca"), c.id)
			testenv.Must(t, errors.Join(err, otherErr, personErr))
			edit := func(path string, change func(*clientcmdapi.Config)) {
				config := clientcmd.GetConfigFromFileOrDie(path)
				change(config)
				testenv.Must(t, clientcmd.WriteToFile(*config, path))
			}
			if edit(first, func(k *clientcmdapi.Config) { k.CurrentContext = "" }); c.edit != nil {
				edit(second, c.edit)
			}
			t.Setenv("KUBECONFIG", strings.Join([]string{first, second}, string(filepath.ListSeparator)))

			_, err = FindMerged("demo", "ours", func() ([]byte, error) {
				if c.id != "" {
					t.Error("the cluster is asked, although each entry has a mark")
				}
				if c.live == "" {
					return nil, errors.New("it is stopped")
				}
				return login(t, "demo", c.live), nil
			}).Unmerge()
			left, readErr := clientcmd.NewDefaultPathOptions().GetStartingConfig()
			testenv.Must(t, cmp.Or(err, readErr))
			got := fmt.Sprintf("%v %v %v %s", slices.Sorted(maps.Keys(left.Contexts)), slices.Sorted(maps.Keys(left.Clusters)),
				slices.Sorted(maps.Keys(left.AuthInfos)), left.CurrentContext)
			if got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAMergeReplacesNoEntryOfAnotherCluster(t *testing.T) {
	for want, theirs := range map[string]string{
		"a cluster prod": `clusters: [{name: prod, cluster: {server: "https://elsewhere.invalid"}}]`,
		"a context prod": `contexts: [{name: prod, context: {cluster: theirs}}]`,
		"a user prod":    `contexts: [{name: theirs, context: {cluster: theirs, user: prod}}]`,
	} {
		path := filepath.Join(t.TempDir(), "config")
		t.Setenv("KUBECONFIG", path)
		testenv.Must(t, os.WriteFile(path, []byte("{apiVersion: v1, kind: Config, "+theirs+"}"), 0o600))
		_, err := MergeMarked(login(t, "prod", "ca"), "id")
		testenv.WantError(t, err, want, "nothing is merged")
	}
}
