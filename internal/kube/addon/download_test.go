package addon

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAManifestAtAURLIsCheckedAndThenNeedsNoServer(t *testing.T) {
	content := configMap("remote", "a: b")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "planted" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, content)
	}))
	defer server.Close()
	cache, checksum := t.TempDir(), checksumOf([]byte(content))
	file := func(password, checksum string) *config.Cluster {
		address := strings.Replace(server.URL, "://", "://user:"+password+"@", 1) + "/a.yaml#sha256=" + checksum
		return &config.Cluster{Cluster: v1.Cluster{Addons: map[string]v1.Addon{"a": {Manifests: []string{address}}}}}
	}
	refused := func(c *config.Cluster, want string) {
		t.Helper()
		if got := fmt.Sprint(Download(t.Context(), c, cache)); !strings.Contains(got, want) || strings.Contains(got, "planted") {
			t.Errorf("want %q and no password, got %s", want, got)
		}
		_, err := Load(c, cache)
		testenv.WantError(t, err, "is not in the cache")
	}
	refused(file("planted", strings.Repeat("0", 64)), "has the sha256 "+checksum)
	refused(file("planted-not", checksum), "401")

	good := file("planted", strings.ToUpper(checksum))
	testenv.Must(t, Download(t.Context(), good, cache))
	server.Close()
	testenv.Must(t, Download(t.Context(), good, cache))
	set, err := Load(good, cache)
	testenv.Must(t, err)
	if o := set.addons["a"].manifests[0]; o.GetName() != "remote" || o.Source != server.URL+"/a.yaml:2" {
		t.Errorf("got %s from %s", o.GetName(), o.Source)
	}
	testenv.Must(t, os.WriteFile(filepath.Join(cache, "manifests", checksum), []byte(configMap("other", "")), 0o600))
	refused(good, "the cache lacks")
}
