package object

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAKustomizeFolderIsBuilt(t *testing.T) {
	dir := t.TempDir()
	file(t, dir, "base/kustomization.yaml", "resources: [b.yaml]")
	file(t, dir, "base/b.yaml", yamlB)
	file(t, dir, "prod/patch.yaml", yamlB+"data: {tier: prod}")
	file(t, dir, "prod/suffix.yaml", "{apiVersion: builtin, kind: SuffixTransformer, metadata: {name: s}, suffix: -x, fieldSpecs: [{path: metadata/name}]}")
	kustomization := file(t, dir, "prod/kustomization.yml", `resources: [../base]
namePrefix: prod-
commonAnnotations: {path: "https://a.invalid"}
patches: [{path: patch.yaml}]
transformers: [suffix.yaml]`)
	for _, path := range []string{filepath.Dir(kustomization), kustomization} {
		objects, err := Read(path)
		testenv.Must(t, err)
		if len(objects) != 1 || objects[0].GetName() != "prod-b-x" || fmt.Sprint(objects[0].Object["data"]) != "map[tier:prod]" {
			t.Errorf("%s gives %v", path, objects)
		}
	}
	_, err := Read(dir)
	testenv.WantError(t, err, "base is a Kustomize folder within a plain one")
}

func TestKustomizeDownloadsAndRunsNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked for", r.URL) }))
	defer server.Close()
	const network = "may not use the network"
	for text, want := range map[string]string{
		"resources: [URL/a.yaml]":                                 network,
		"Resources: [URL/org/repo.git]":                           network,
		"components: ['git::URL/org/repo']":                       network,
		"resources: [../remote]":                                  network,
		"resources: [../linked]":                                  network,
		"patches: [{path: URL/a.yaml}]":                           network,
		"openapi: {path: URL/a.json}":                             network,
		"configMapGenerator: [{name: a, files: [key=URL/a.txt]}]": network,
		"transformers: [patch.yaml]":                              network,
		"transformers: [../remote]":                               "is a folder",
		"generators: ['{apiVersion: a.invalid/v1, kind: Mine}']":  "Mine is a plugin",
		"helmCharts: [{name: a, repo: URL}]":                      "an add-on of its own",
		"{kind: KUSTOMIZATION, resources: [a]}":                   "kind should be Kustomization",
		"{namePrefix: 'a,b', configMapGenerator: [{name: a}]}":    "with a comma",
		"resorces: []":                                            "resorces",
		"resources: [gone.yaml]":                                  "gone.yaml",
		"resources: [nameless.yaml]":                              "metadata.name",
		"secretGenerator: [{name: a, literals: [planted-text]}]":  "literal",
	} {
		dir := t.TempDir()
		file(t, dir, "remote/kustomization.yaml", "resources: ["+server.URL+"/a.yaml]")
		file(t, dir, "linked/other.yaml", "resources: ["+server.URL+"/a.yaml]")
		testenv.Must(t, os.Symlink("other.yaml", filepath.Join(dir, "linked", "kustomization.yaml")))
		file(t, dir, "top/patch.yaml", "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: '"+server.URL+"/p'}")
		file(t, dir, "top/nameless.yaml", "{apiVersion: v1, kind: Secret, stringData: {a: planted-text}}")
		_, err := Read(filepath.Dir(file(t, dir, "top/kustomization.yaml", strings.ReplaceAll(text, "URL", server.URL))))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "planted") {
			t.Errorf("%s: want %q and no value, got %s", text, want, got)
		}
	}
	for _, repository := range []string{"git@a.invalid:org/repo", "ssh://a.invalid/org/repo", "GitHub.com/org/repo", "file:///org/repo"} {
		testenv.WantError(t, refuseRemote("resources", repository), network)
	}
}
