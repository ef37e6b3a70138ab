package main

import (
	"regexp"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
)

func TestVerboseShowsEachCallToACloudAndLeavesStdoutAlone(t *testing.T) {
	for name, simulate := range map[string]func(watched){
		"ec2":     func(w watched) { w.Add(awssim.New(w.Sandbox)) },
		"upcloud": func(w watched) { w.Add(upcloudsim.New(w.Sandbox)) },
		"decort":  func(w watched) { w.Add(decortsim.New(w.Sandbox)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := watched{Fixture: sandboxtest.Start(t, sandbox.Options{}), t: t}
			w.Env = []string{"BE_STRAKE=" + withoutLag}
			simulate(w)
			w.example(name + ".yaml")
			const plan = "plan --until infrastructure"
			quiet, verbose := w.Run(t.Context(), plan), w.Run(t.Context(), plan+" --verbose")
			lines := regexp.MustCompile(`(?m)^[\d:.]{12} .+ \([\d.ms]+\)$`).FindAllString(verbose.Stderr, -1)
			if verbose.Status != 0 || len(lines) == 0 || len(lines) != len(verbose.Calls) || verbose.Stdout != quiet.Stdout {
				t.Errorf("a verbose plan made %d calls, and printed\n%s%s", len(verbose.Calls), verbose.Stdout, verbose.Stderr)
			}
		})
	}
}
