package chart

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	v1 "github.com/strake-k8s/strake/api/v1"
)

func TestDownloadFromAnotherHostIsAnonymousAndCached(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	archive, err := chartutil.Save(&chartv2.Chart{Metadata: &chartv2.Metadata{APIVersion: "v2", Name: "web", Version: "1.0.0"}}, t.TempDir())
	must(err)
	var downloads atomic.Int32
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the repository's password went to another server")
		}
		downloads.Add(1)
		http.ServeFile(w, r, archive)
	}))
	defer files.Close()
	index := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "entries: {web: [{version: 1.0.0, urls: [%q]}]}", files.URL+"/web.tgz")
	}))
	defer index.Close()
	source, err := Open(v1.Helm{Repo: "http://me:password@" + index.Listener.Addr().String(), Chart: "web", Version: "1.0.0"}, t.TempDir())
	must(err)

	get := func(want int32) {
		t.Helper()
		got, err := source.Get(t.Context())
		must(err)
		must(source.Keep(got))
		if downloads.Load() != want {
			t.Fatalf("got %d downloads, want %d", downloads.Load(), want)
		}
	}
	get(1)
	get(1)
	must(os.WriteFile(source.cache, []byte("damaged"), 0o600))
	get(2)
	get(2)
}
