// Package karpentertest gives tests Karpenter's real chart without a network.
package karpentertest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

// Chart returns a folder with the chart in Karpenter's Go module. Call it before a test leaves its package's folder
// or changes HOME.
func Chart(t testing.TB) string {
	t.Helper()
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/aws/karpenter-provider-aws").Output()
	if err != nil {
		t.Fatalf("finding Karpenter's module: %v", err)
	}
	source, chart := strings.TrimSpace(string(module)), filepath.Join(t.TempDir(), "karpenter")
	testenv.Must(t, os.CopyFS(chart, os.DirFS(filepath.Join(source, "charts", "karpenter"))))
	// The published chart has these too. In the source they are links, which a module leaves out.
	testenv.Must(t, os.CopyFS(filepath.Join(chart, "crds"), os.DirFS(filepath.Join(source, "pkg", "apis", "crds"))))
	return chart
}
