package local

import (
	"context"
	"fmt"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/network"
)

// hostView is what a plan has to say about this computer.
type hostView struct {
	refusals, warnings []string
	loadsBridgeModule  bool
}

// readHost checks this computer for the file's nodes. running holds those whose machines run already.
func readHost(ctx context.Context, c *config.Cluster, running map[string]bool) (view hostView) {
	if c.Stopped {
		return view
	}
	view.loadsBridgeModule = c.InstallsKubernetes() && !network.FiltersBridges()
	view.refusals = problems(essentials(ctx, c)...)
	if wantsEgress(c) {
		view.warnings = problems(firewall(ctx))
	}
	// Counting reads every process, so a plan that starts no machine skips it.
	if need := inotifyNeedOf(c, running); need.machines > 0 {
		if found, certain := need.check(readInotify()); certain {
			view.refusals = append(view.refusals, problems(found)...)
		} else {
			view.warnings = append(view.warnings, problems(found)...)
		}
	}
	return view
}

func problems(findings ...provider.Finding) (texts []string) {
	for _, f := range findings {
		if f.Remedy != "" {
			texts = append(texts, fmt.Sprintf("%s: %s: %s", f.Subject, f.Detail, f.Remedy))
		}
	}
	return texts
}
