package agent

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

var (
	// SetKernel loads modules and sets sysctls in the running kernel.
	SetKernel = rpc.Method[Kernel, rpc.None]{Name: "host.setKernel"}
	// CheckKernel fails if the running kernel lacks one of them.
	CheckKernel = rpc.Method[Kernel, rpc.None]{Name: "host.checkKernel", ReadOnly: true}
)

// Kernel holds settings of the kernel.
type Kernel struct {
	Modules []string          `json:"modules,omitempty"`
	Sysctls map[string]string `json:"sysctls,omitempty"`
}

// SysctlPath follows sysctl.d: where the first separator is a dot, dots and slashes change places.
func SysctlPath(name string) string {
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
		name = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	return "/proc/sys/" + name
}

// hasModule also holds for one that is built in.
func hasModule(name string) bool {
	name = strings.ReplaceAll(name, "-", "_")
	if resolves("/sys/module/"+name) || name == "br_netfilter" && resolves("/proc/sys/net/bridge") {
		return true
	}
	builtIn := text("/lib/modules/" + line("/proc/sys/kernel/osrelease") + "/modules.builtin")
	return strings.Contains(strings.ReplaceAll(builtIn, "-", "_"), "/"+name+".ko")
}

func (k Kernel) eachSysctl(do func(name, path, value string) error) error {
	for _, name := range slices.Sorted(maps.Keys(k.Sysctls)) {
		if !resolves(SysctlPath(name)) {
			return fmt.Errorf("this kernel has no setting %s", name)
		}
		if err := do(name, SysctlPath(name), k.Sysctls[name]); err != nil {
			return err
		}
	}
	return nil
}

func setKernel(ctx context.Context, k Kernel) error {
	for _, module := range k.Modules {
		if hasModule(module) {
			continue
		}
		if _, err := system.Run(ctx, "modprobe", "--", module); err != nil {
			return err
		}
	}
	return k.eachSysctl(func(name, path, value string) error {
		if err := os.WriteFile(path, []byte(value+"\n"), 0o644); err != nil {
			return fmt.Errorf("the kernel does not accept %s = %s: %w", name, value, err)
		}
		return nil
	})
}

func checkKernel(_ context.Context, k Kernel) error {
	for _, module := range k.Modules {
		if !hasModule(module) {
			return fmt.Errorf("the module %s is not loaded", module)
		}
	}
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	return k.eachSysctl(func(name, path, value string) error {
		// Some settings can only be written, and so yield no line.
		if have, _, readable := strings.Cut(text(path), "\n"); readable && words(have) != words(value) {
			return fmt.Errorf("%s is %s, not %s", name, words(have), words(value))
		}
		return nil
	})
}
