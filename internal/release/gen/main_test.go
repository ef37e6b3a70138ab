package main

import (
	"testing"

	"github.com/strake-k8s/strake/internal/release"
)

func TestStartersExamplesAndDocsFollowTheTable(t *testing.T) {
	files, err := stale("../../..")
	if err != nil {
		t.Fatal(err)
	}
	for path := range files {
		t.Errorf("%s is behind the table: run `go generate ./internal/release/...`", path)
	}
}

func TestOnlyKubernetesVersionsAreUpdated(t *testing.T) {
	newest, eks := release.Newest().Patch, release.NewestOnEKS().Minor
	const chart = "kubernetes:\n  cni: none\naddons:\n  version: 1.2.3\n"
	for have, want := range map[string]string{
		"kubernetes:\n  # Raise it.\n  version: 1.2.3\n": "kubernetes:\n  # Raise it.\n  version: " + newest + "\n",
		"kubernetes: {version: 1.2.3}":                   "kubernetes: {version: " + newest + "}",
		"kubernetes:\n  version: \"1.2\"\n":              "kubernetes:\n  version: \"" + eks + "\"\n",
		"Kubernetes is 1.1 to 1.2, with":                 "Kubernetes is " + release.Range() + ", with",
		chart:                                            chart,
	} {
		if got := string(update([]byte(have))); got != want {
			t.Errorf("%q became %q, want %q", have, got, want)
		}
	}
}
