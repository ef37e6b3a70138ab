package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// ContainerdUnit is the runtime's unit.
	ContainerdUnit = "containerd.service"
	// ContainerdHold is a drop-in that keeps containerd from starting for as long as it exists.
	ContainerdHold = "/run/systemd/system/" + ContainerdUnit + ".d/strake-hold.conf"
	// RuntimesDir holds a folder of programs for each version of each part of the container runtime.
	RuntimesDir = "/opt/strake/runtime"

	containerdSocket = "/run/containerd/containerd.sock"
	pluginsDir       = "/opt/cni/bin"
	distroPlugins    = "/usr/lib/cni"
	// distroLinks lists the distribution's plugins that Strake has linked.
	distroLinks = Dir + "/cni-links"
)

var (
	// HoldContainerd writes ContainerdHold, or with false removes it.
	HoldContainerd = rpc.Method[bool, rpc.None]{Name: "host.holdContainerd"}
	// LinkPlugins puts the runtime's CNI plugins where pod networks look for them. A pod network's own copy stays.
	LinkPlugins = rpc.Method[Runtime, rpc.None]{Name: "host.linkPlugins"}
	// UnlinkPlugins undoes what any runtime has set up beside its files.
	UnlinkPlugins = rpc.Method[rpc.None, rpc.None]{Name: "host.unlinkPlugins"}
	// AwaitRuntime waits until containerd answers.
	AwaitRuntime = rpc.Method[rpc.None, rpc.None]{Name: "host.awaitRuntime"}
	// CheckRuntime fails unless that containerd runs with the systemd cgroup driver and has its plugins.
	CheckRuntime = rpc.Method[Runtime, rpc.None]{Name: "host.checkRuntime", ReadOnly: true}
)

// Runtime has the paths of a bundled runtime. Zero stands for the distribution's.
type Runtime struct {
	Containerd string `json:"containerd,omitempty"`
	Plugins    string `json:"plugins,omitempty"`
}

func holdContainerd(_ context.Context, hold bool) error {
	if !hold {
		return system.Remove(ContainerdHold)
	}
	return system.WriteFile(ContainerdHold, []byte("[Unit]\nConditionPathExists=!"+ContainerdHold+"\n"), 0o644)
}

func pluginLink(plugin string) string { return filepath.Join(pluginsDir, filepath.Base(plugin)) }

func (r Runtime) missingPlugins() []string {
	return slices.DeleteFunc(glob(cmp.Or(r.Plugins, distroPlugins)+"/[^.]*"), func(plugin string) bool {
		return !resolves(plugin) || resolves(pluginLink(plugin))
	})
}

func linkPlugins(_ context.Context, r Runtime) error {
	if r.Plugins != "" {
		if err := errors.Join(unlinkDistroPlugins(), removeLinks(pluginsDir, RuntimesDir+"/", r.Plugins)); err != nil {
			return err
		}
	}
	missing := r.missingPlugins()
	if r.Plugins == "" && len(missing) > 0 {
		if err := system.WriteFile(distroLinks, []byte(text(distroLinks)+strings.Join(missing, "\n")+"\n"), 0o644); err != nil {
			return err
		}
	}
	for _, plugin := range missing {
		if err := system.Symlink(plugin, pluginLink(plugin)); err != nil {
			return err
		}
	}
	return os.MkdirAll(pluginsDir, 0o755)
}

func unlinkDistroPlugins() error {
	var links []string
	for plugin := range strings.FieldsSeq(text(distroLinks)) {
		if target, _ := os.Readlink(pluginLink(plugin)); target == plugin {
			links = append(links, pluginLink(plugin))
		}
	}
	if err := system.Remove(links...); err != nil {
		return err
	}
	return system.Remove(distroLinks)
}

func (a agent) unlinkPlugins(ctx context.Context, _ rpc.None) error {
	if err := errors.Join(unlinkDistroPlugins(), removeLinks(pluginsDir, RuntimesDir+"/", "")); err != nil {
		return err
	}
	removeEmpty(pluginsDir, filepath.Dir(pluginsDir))
	// A distribution's unit that was enabled before is enabled again, in place of the one that is gone.
	const wanted = "/etc/systemd/system/multi-user.target.wants/" + ContainerdUnit
	if system.Exists(wanted) && !resolves(wanted) {
		if err := os.Remove(wanted); err != nil {
			return err
		}
		_ = a.systemd.Enable(ctx, ContainerdUnit) // The host may have no such unit.
	}
	return system.Remove(RuntimeMark)
}

func withCRI(use func(cri.RuntimeServiceClient) error) error {
	conn, err := grpc.NewClient("unix://"+containerdSocket, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)))
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(cri.NewRuntimeServiceClient(conn))
}

// runtimeConfig returns what the running containerd says of its configuration, as pieces of JSON.
func runtimeConfig(ctx context.Context) (config string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err = withCRI(func(client cri.RuntimeServiceClient) error {
		status, err := client.Status(ctx, &cri.StatusRequest{Verbose: true})
		config = strings.Join(slices.Collect(maps.Values(status.GetInfo())), "\n")
		return err
	})
	return config, err
}

func awaitRuntime(ctx context.Context, _ rpc.None) error {
	if retry(ctx, 90*time.Second, 50*time.Millisecond, func() error { _, err := runtimeConfig(ctx); return err }) != nil {
		return system.UnitFailed(ctx, ContainerdUnit, "answer on "+containerdSocket)
	}
	return nil
}

func (a agent) checkRuntime(ctx context.Context, r Runtime) error {
	switch config, err := runtimeConfig(ctx); {
	case err != nil:
		return fmt.Errorf("containerd does not answer\n%w", err)
	case !strings.Contains(config, `"SystemdCgroup":true`):
		return errors.New("containerd runs without the systemd cgroup driver")
	}
	if r.Containerd != "" {
		unit, err := a.systemd.Unit(ctx, ContainerdUnit)
		if err != nil {
			return err
		}
		running, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", unit.MainPID))
		if path := strings.TrimSuffix(running, deletedSuffix); path != r.Containerd && !sameFile(path, r.Containerd) {
			return fmt.Errorf("%s runs %s, not %s", ContainerdUnit, cmp.Or(running, "nothing"), r.Containerd)
		}
	}
	if missing := r.missingPlugins(); len(missing) > 0 {
		return errors.New(pluginLink(missing[0]) + " is missing")
	}
	return nil
}
