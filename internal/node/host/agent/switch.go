package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// RuntimeMark names the bundled runtime that a host runs, by its three versions. The word "switching" follows them from
// before the host's pods are stopped for that runtime until its kubelet has been started again.
const RuntimeMark = Dir + "/runtime"

const (
	switching     = " switching"
	kubeletUnit   = "kubelet.service"
	kubeletConfig = "/etc/kubernetes/kubelet.conf"
)

// A switch takes a node from one runtime to another, much as a reboot would: images, volumes and logs stay.
var (
	// CheckStartable fails if the unit would run another containerd, or if this one would not start.
	CheckStartable = rpc.Method[Startable, rpc.None]{Name: "host.checkStartable", ReadOnly: true}
	// BeginSwitch stops the kubelet and all pods, unless the host runs the runtime of those versions. With none, for the
	// distribution's runtime, it fails on a host that has a bundled one.
	BeginSwitch = rpc.Method[string, rpc.None]{Name: "host.beginSwitch"}
	// EndSwitch starts the kubelet again, if a switch has begun.
	EndSwitch = rpc.Method[rpc.None, rpc.None]{Name: "host.endSwitch"}
)

// Startable is a containerd with its configuration.
type Startable struct{ Program, Config string }

func checkStartable(ctx context.Context, s Startable) error {
	const linked = "/usr/local/bin/containerd"
	seen := map[string]bool{}
	for _, root := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"} {
		for _, dropIn := range glob(root + "/systemd/system/" + ContainerdUnit + ".d/*.conf") {
			// A drop-in hides those of its name in the later folders.
			if program, sets := execStart(text(dropIn)); sets && program != linked && !seen[filepath.Base(dropIn)] {
				return fmt.Errorf("%s sets ExecStart=, so the unit would not run %s: remove that setting, or have it run %s", dropIn, s.Program, linked)
			}
			seen[filepath.Base(dropIn)] = true
		}
	}
	dump := system.Command(ctx, s.Program, "--log-level", "error", "--config", "/dev/stdin", "config", "dump")
	dump.Stdin = strings.NewReader(s.Config)
	if _, err := system.Output(dump); err != nil {
		return fmt.Errorf("%s cannot load its configuration: correct the files in /etc/containerd/conf.d\n%w", s.Program, err)
	}
	return nil
}

// execStart returns the program of a unit file's last ExecStart.
func execStart(unit string) (program string, sets bool) {
	for line := range strings.Lines(unit) {
		if key, value, ok := strings.Cut(line, "="); ok && strings.TrimSpace(key) == "ExecStart" {
			program, sets = append(strings.Fields(value), "")[0], true
		}
	}
	return program, sets
}

func (a agent) beginSwitch(ctx context.Context, versions string) error {
	switch {
	case line(RuntimeMark) == versions:
		return nil
	case versions == "":
		return errors.New("its runtime has changed since the plan: apply again")
	}
	if err := system.WriteFile(RuntimeMark, []byte(versions+switching+"\n"), 0o644); err != nil || !resolves(kubeletConfig) {
		return err
	}
	if err := a.systemd.Do(ctx, system.Stop, kubeletUnit); err != nil {
		return err
	}
	if _, err := runtimeConfig(ctx); err != nil {
		return nil //nolint:nilerr // A runtime that does not answer can stop nothing, and the new one may be its repair.
	}
	return withCRI(func(client cri.RuntimeServiceClient) error { return stopPods(ctx, client) })
}

func (a agent) endSwitch(ctx context.Context, _ rpc.None) error {
	versions, begun := strings.CutSuffix(line(RuntimeMark), switching)
	if !begun {
		return nil
	}
	if resolves(kubeletConfig) {
		if err := a.systemd.Do(ctx, system.Start, kubeletUnit); err != nil {
			return err
		}
	}
	return system.WriteFile(RuntimeMark, []byte(versions+"\n"), 0o644)
}

// stopRound ends the API server after what needs it, and before its etcd, so that it finishes its requests.
func stopRound(labels map[string]string) int {
	switch pod := labels["io.kubernetes.pod.namespace"] + "/" + labels["io.kubernetes.pod.name"]; {
	case strings.HasPrefix(pod, "kube-system/etcd-"):
		return 2
	case strings.HasPrefix(pod, "kube-system/kube-apiserver-"):
		return 1
	}
	return 0
}

// stopPods goes on past what does not stop. The kubelet tries again, also to free a pod's address.
func stopPods(ctx context.Context, client cri.RuntimeServiceClient) error {
	for round := range 3 {
		containers, containersErr := client.ListContainers(ctx, &cri.ListContainersRequest{})
		sandboxes, sandboxesErr := client.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
		if err := errors.Join(containersErr, sandboxesErr); err != nil {
			return fmt.Errorf("list the pods to stop: %w", err)
		}
		var stops sync.WaitGroup
		for _, container := range containers.GetContainers() {
			if stopRound(container.GetLabels()) <= round {
				stops.Go(func() { stopContainer(ctx, client, container) })
			}
		}
		stops.Wait()
		for _, sandbox := range sandboxes.GetItems() {
			if stopRound(sandbox.GetLabels()) <= round {
				stops.Go(func() {
					ctx, cancel := context.WithTimeout(ctx, time.Minute)
					defer cancel()
					_, _ = client.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: sandbox.GetId()})
				})
			}
		}
		stops.Wait()
	}
	return ctx.Err()
}

// stopContainer allows it its pod's grace period, up to ten minutes.
func stopContainer(ctx context.Context, client cri.RuntimeServiceClient, container *cri.Container) {
	grace, err := strconv.ParseInt(container.GetAnnotations()["io.kubernetes.pod.terminationGracePeriod"], 10, 64)
	if err != nil {
		grace = 30
	}
	grace = min(grace, 600)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(grace+30)*time.Second)
	defer cancel()
	_, _ = client.StopContainer(ctx, &cri.StopContainerRequest{ContainerId: container.GetId(), Timeout: grace})
}
