package host

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/wait"
)

//go:embed apt.sh
var aptScript string

const (
	lockTimeout  = 10 * time.Minute
	lockInterval = 500 * time.Millisecond
)

// install has apt install packages. It waits for whoever holds apt's or dpkg's locks, and never disturbs them.
func install(ctx context.Context, step *engine.Step, run remote.Runner, spec Spec, f *Facts, packages []string) error {
	var options []string
	var environment, updated, noted string
	if spec.Repository == nil {
		environment = callEach("export", spec.proxyEnvironment())
	} else {
		var err error
		if options, err = spec.Repository(ctx, step, run.(rpc.Caller), f, packages); err != nil {
			return err
		}
		updated = "yes"
	}
	step.Notef("installing %s", strings.Join(packages, ", "))
	return wait.Until(ctx, cmp.Or(spec.lockTimeout, lockTimeout), lockInterval, func(context.Context) error {
		// The deadline is for the locks: an install that has begun has its own.
		out, err := run.Run(ctx, remote.Command{Step: "install packages", Timeout: partTimeout, Script: environment + fmt.Sprintf(
			"options=(%s)\npackages=(%s)\nupdated=%s\n%s", remote.Quote(options...), remote.Quote(packages...), updated, aptScript)})
		if err != nil {
			return wait.Final(err)
		}
		if strings.HasPrefix(string(out), "updated\n") {
			updated = "yes"
		}
		_, holder, busy := strings.Cut(strings.TrimSpace(string(out)), "busy: ")
		if !busy {
			return nil
		}
		if holder != noted {
			step.Notef("waiting: %s", holder)
			noted = holder
		}
		return errors.New(spec.Node.Name + ": install packages: " + holder + "; apply again once that has ended")
	})
}

// stockHAProxy marks a host on which installing haproxy may have started the package's own service.
const stockHAProxy = Dir + "/stock-haproxy"

func (s Spec) packages() []string {
	switch {
	case !s.Cluster.InstallsKubernetes():
		return sortedSet(s.Packages)
	case s.Runtime.Bundled():
		return sortedSet(kubernetesPackages(), s.Packages)
	}
	return sortedSet(kubernetesPackages(), runtimePackages(), s.Packages)
}

func packagesPart(s Spec, f *Facts) Part {
	p := Part{
		Address: s.at("packages"), Needs: []engine.Address{s.at("dns"), s.at("proxy")},
		Packages: s.packages(), Fields: map[string]string{"packages": strings.Join(s.packages(), " ")},
		Script: fmt.Sprintf("if [ -e %[1]s ]; then\n  if systemctl cat haproxy.service; then systemctl disable --quiet --now haproxy.service; fi\n  rm %[1]s\nfi\n", stockHAProxy),
	}
	p.Undo = p.Script
	if slices.Contains(p.Packages, "haproxy") && !f.packages.has("haproxy") {
		p.before = ": >" + stockHAProxy + "\n"
	}
	return p
}
