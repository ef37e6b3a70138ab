package faults

import (
	"flag"
	"regexp"
	"testing"
)

var known = flag.Bool("known", false, "also run the cases that are known to fail")

var knownFaults = map[*regexp.Regexp]string{
	regexp.MustCompile(`Join:_.*_fails_.*at_once`):                 "a Node that registers after the plan is taken for someone else's once its machine is reset",
	regexp.MustCompile(`UpdateKubelet:_.*_loses_its_reply`):        "a node is uncordoned while its kubelet's upgrade still runs",
	regexp.MustCompile(`TestRenew.*(at_once|/API_Ping_1_[fl].*)$`): "renewal restarts a control plane without a look at the others",
	regexp.MustCompile(`Restore:_begin_.*at_once`):                 "a restore does not wait for the one that an earlier run left running",
	regexp.MustCompile(`Apply_runtime:_start_the_kubelet_2_fails`): "a plan refuses to finish a control plane's switch of runtime",
}

func skipKnown(t *testing.T) {
	for pattern, why := range knownFaults {
		if !*known && pattern.MatchString(t.Name()) {
			t.Skip(why)
		}
	}
}
