package agent

import (
	"context"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

// InstallPackages makes one attempt. It never disturbs whoever holds the package manager's locks.
var InstallPackages = rpc.Method[Installation, Attempt]{Name: "host.installPackages", Step: "install packages", Timeout: partTimeout}

// Installation asks for packages.
type Installation struct {
	Packages []string
	// Options are arguments for the package manager, and Environment has NAME=VALUE for it.
	Options, Environment []string
	// Updated means that the lists of packages need no update.
	Updated bool
}

// Attempt is how far an installation came.
type Attempt struct {
	Updated bool
	// Busy says who holds a lock. It is empty once the packages are installed.
	Busy string
}

// Distro is what strake-node needs of a Linux distribution, beside systemd.
type Distro interface {
	// Installed lists the installed packages and the names that they provide. It is empty on another distribution.
	Installed(ctx context.Context) ([]string, error)
	// Install lets a running package manager finish, whatever becomes of ctx or of this process.
	Install(ctx context.Context, installation Installation) (Attempt, error)
}

func (a agent) installPackages(ctx context.Context, _ *rpc.Call, installation Installation) (Attempt, error) {
	return a.distro.Install(ctx, installation)
}
