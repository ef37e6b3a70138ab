package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
)

// pass is one run of the suite, for the specs that have a label and lack another.
type pass struct {
	name, label, except string
	// weight is how many ordinary specs one of these stands for.
	weight int
}

// A NetworkPolicy spec runs nine pods. Those for SCTP need a kernel module that few hosts load.
func passes() []pass {
	return []pass{{"network-policy", "Feature:NetworkPolicy", "Feature:SCTPConnectivity", 3}, {"conformance", "Conformance", "", 1}}
}

func (p pass) filter() string {
	if p.except == "" {
		return p.label
	}
	return p.label + " && !" + p.except
}

// result has the specs by name.
type result struct{ passed, failures, skipped []string }

// spec is an entry of Ginkgo's JSON report.
type spec struct {
	ContainerHierarchyTexts  []string
	ContainerHierarchyLabels [][]string
	LeafNodeType             string
	LeafNodeText             string
	LeafNodeLabels           []string
	State                    string
}

func (r *result) read(path string, p pass) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var suites []struct{ SpecReports []spec }
	if err := json.Unmarshal(data, &suites); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, suite := range suites {
		for _, s := range suite.SpecReports {
			r.add(s, p)
		}
	}
	return nil
}

func (r *result) add(s spec, p pass) {
	name := strings.Join(append(s.ContainerHierarchyTexts, s.LeafNodeText), " ")
	labels := slices.Concat(append(s.ContainerHierarchyLabels, s.LeafNodeLabels)...)
	counts := slices.Contains(labels, p.label) && !slices.Contains(labels, p.except)
	switch {
	// A failure of the suite's own setup has no label, and must not pass for a run with nothing wrong.
	case !slices.Contains([]string{"passed", "skipped", "pending"}, s.State):
		r.failures = append(r.failures, strings.TrimSpace(name+" ("+s.LeafNodeType+" "+s.State+")"))
	case counts && s.State == "passed":
		r.passed = append(r.passed, name)
	case counts:
		r.skipped = append(r.skipped, name)
	}
}

func (r *result) failed() bool { return len(r.failures) > 0 }

func (r *result) summary(nameSkipped bool) string {
	var text strings.Builder
	for _, name := range r.failures {
		fmt.Fprintln(&text, "failed:", name)
	}
	if nameSkipped {
		for _, name := range r.skipped {
			fmt.Fprintln(&text, "skipped:", name)
		}
	}
	fmt.Fprintf(&text, "%d passed, %d failed, %d skipped\n", len(r.passed), len(r.failures), len(r.skipped))
	return text.String()
}
