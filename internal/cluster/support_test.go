package cluster

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
)

func TestStatusGoesByTheOldestKubelet(t *testing.T) {
	file := &config.Cluster{Cluster: v1.Cluster{Kubernetes: v1.Kubernetes{Version: "1.36.3"}}}
	status := &Status{Nodes: []NodeStatus{{Version: "v1.35.4"}, {}, {Version: "v1.34.3+dirty"}}}
	(&Cluster{Options: Options{File: file}}).AddSupport(status, time.Date(2027, time.January, 2, 0, 0, 0, 0, time.UTC))
	if status.EndOfSupport != "2026-10-27" || len(status.Warnings) != 1 || !strings.Contains(status.Warnings[0], "1.34 reached") {
		t.Errorf("got %+v", status)
	}
}

func TestKarpenterWarnsOfANewerKubernetes(t *testing.T) {
	file := &config.Cluster{Managed: true, Cluster: v1.Cluster{Provider: v1.Provider{EKS: &v1.EKS{}}, Kubernetes: v1.Kubernetes{Version: "1.99"}}}
	if got := FileWarnings(file, time.Time{}); len(got) > 0 {
		t.Errorf("without Karpenter, got %q", got)
	}
	file.Provider.EKS.Karpenter = &v1.Karpenter{}
	if got := FileWarnings(file, time.Time{}); len(got) != 1 || !strings.Contains(got[0], "supports Kubernetes up to") {
		t.Errorf("got %q", got)
	}
}
