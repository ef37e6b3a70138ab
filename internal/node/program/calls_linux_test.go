package program_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	kubeadmagent "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
)

// The functions here are small applies: each looks at the node, and does what is missing.

const bin = stageagent.VersionsDir + "/1.34.3"

var (
	owner      = host.Owner{Cluster: "demo", Node: "n1"}
	writesFile = &v1.Service{Files: map[string]v1.File{"/srv/file": {Content: new("content")}}}
	// kubelet is larger than what SSH sends ahead.
	kubelet = strings.Repeat("kubelet\n", 1<<20)
)

// plan returns what a host lacks of a file that has this service, or none.
func plan(ctx context.Context, node rpc.Caller, service *v1.Service) ([]host.Item, error) {
	facts, err := host.Observe(ctx, node)
	if err != nil {
		return nil, err
	}
	spec := host.Spec{
		Cluster: &config.Cluster{Cluster: v1.Cluster{Name: owner.Cluster, Kubernetes: v1.Kubernetes{Install: new(false)}}},
		Node:    config.Node{Name: owner.Node}, Address: netip.MustParseAddr("127.0.0.1"), Only: engine.At("service", owner.Node, "web"),
	}
	if service != nil {
		spec.Node.Services = map[string]v1.Service{"web": *service}
	}
	items, err := host.Items(spec, facts)
	return slices.DeleteFunc(items, func(item host.Item) bool { return item.Action == engine.None }), err
}

// applyService fails unless the plan after it is empty.
func applyService(ctx context.Context, node rpc.Caller, service *v1.Service) error {
	if err := host.Claim(ctx, node, owner); err != nil {
		return err
	}
	items, err := plan(ctx, node, service)
	if err != nil {
		return err
	}
	for _, item := range items {
		if err := item.Change.Apply(ctx, nil, node); err != nil {
			return err
		}
	}
	if items, err = plan(ctx, node, service); len(items) > 0 {
		return fmt.Errorf("the second plan has %s: %s", items[0].Address, items[0].Reason)
	}
	return err
}

func sendKubelet(ctx context.Context, node rpc.Caller, stream io.Reader) error {
	release := stageagent.Release{Version: "1.34.3", Source: "upstream"}
	present, err := stageagent.Begin.Call(ctx, node, stageagent.BeginRequest{Release: release, Binaries: []string{"kubelet"}})
	if err != nil || slices.Contains(present.Names, "kubelet") {
		return err
	}
	file := stageagent.File{Name: "kubelet", Size: int64(len(kubelet)), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(kubelet)))}
	_, err = stageagent.InstallBinaries.Call(ctx, node, stageagent.BinariesRequest{Release: release, Files: []stageagent.File{file}}, rpc.Stream(stream))
	return err
}

// join resets a node whose join began and did not end.
func join(ctx context.Context, node rpc.Caller) error {
	status, err := kubeadmagent.AwaitStatus.Call(ctx, node, rpc.None{})
	if err != nil || status.Done {
		return err
	}
	setup := kubeadmagent.Setup{Bin: bin}
	if status.Began != nil {
		if _, err := kubeadmagent.Reset.Call(ctx, node, kubeadmagent.ResetRequest{Setup: setup}); err != nil {
			return err
		}
	}
	_, err = kubeadmagent.Join.Call(ctx, node, kubeadmagent.JoinRequest{Setup: setup})
	return err
}

// stalled is the rest of a stream that stops until its channel is closed, and then fails.
type stalled <-chan struct{}

func (s stalled) Read([]byte) (int, error) {
	<-s
	return 0, errors.New("the stream was given up")
}
