package host

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	lockTimeout  = 10 * time.Minute
	lockInterval = 500 * time.Millisecond
)

// install has the host install packages. It waits for whoever holds the package manager's locks, and never disturbs them.
func install(ctx context.Context, step *engine.Step, node rpc.Caller, spec Spec, f *Facts, packages []string) error {
	installation := agent.Installation{Packages: packages, Updated: spec.Repository != nil}
	if spec.Repository == nil {
		installation.Environment = spec.proxyEnvironment()
	} else {
		var err error
		if installation.Options, err = spec.Repository(ctx, step, node, f, packages); err != nil {
			return err
		}
	}
	step.Notef("installing %s", strings.Join(packages, ", "))
	var noted string
	return wait.Until(ctx, cmp.Or(spec.lockTimeout, lockTimeout), lockInterval, func(context.Context) error {
		// The deadline is for the locks: an install that has begun has its own.
		attempt, err := agent.InstallPackages.Call(ctx, node, installation)
		if err != nil {
			return wait.Final(err)
		}
		if installation.Updated = attempt.Updated; attempt.Busy == "" {
			return nil
		}
		if attempt.Busy != noted {
			step.Notef("waiting: %s", printable(attempt.Busy))
			noted = attempt.Busy
		}
		return errors.New(spec.Node.Name + ": install packages: " + printable(attempt.Busy) + "; apply again once that has ended")
	})
}

func (s Spec) packages() []string {
	switch {
	case !s.Cluster.InstallsKubernetes():
		return sortedSet(s.Packages)
	case s.Runtime.Bundled():
		return sortedSet(kubernetesPackages(), s.Packages)
	}
	return sortedSet(kubernetesPackages(), runtimePackages(), s.Packages)
}

func packagesPart(s Spec, _ *Facts) Part {
	return Part{
		Address: s.at("packages"), Needs: []engine.Address{s.at("dns"), s.at("proxy")},
		Packages: s.packages(), Fields: map[string]string{"packages": strings.Join(s.packages(), " ")},
	}
}
