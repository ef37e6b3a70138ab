package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestOnlyConformanceSpecsCountButEveryFailureDoes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.json")
	testenv.Must(t, os.WriteFile(path, []byte(`[{"SpecReports": [
		{"LeafNodeType": "SynchronizedBeforeSuite", "State": "passed"},
		{"LeafNodeType": "SynchronizedAfterSuite", "State": "panicked"},
		{"LeafNodeType": "It", "LeafNodeText": "a", "LeafNodeLabels": ["Conformance"], "State": "passed"},
		{"LeafNodeType": "It", "LeafNodeText": "b", "ContainerHierarchyLabels": [[], ["Conformance"]], "State": "passed"},
		{"LeafNodeType": "It", "ContainerHierarchyTexts": ["DNS"], "LeafNodeText": "c", "LeafNodeLabels": ["Conformance"], "State": "timedout"},
		{"LeafNodeType": "It", "LeafNodeText": "d", "LeafNodeLabels": ["Conformance"], "State": "skipped"},
		{"LeafNodeType": "It", "LeafNodeText": "e", "LeafNodeLabels": ["NodeConformance"], "State": "skipped"}]}]`), 0o600))
	var r result
	testenv.Must(t, r.read(path, passes()[1]))
	const want = "failed: (SynchronizedAfterSuite panicked)\nfailed: DNS c (It timedout)\nskipped: d\n2 passed, 2 failed, 1 skipped\n"
	if got := r.summary(true); got != want {
		t.Errorf("the summary is\n%swant\n%s", got, want)
	}
}
