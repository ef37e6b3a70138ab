package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
)

// label is what marks a conformance spec.
const label = "Conformance"

// result has the conformance specs by name.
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

func readReport(path string) (*result, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var suites []struct{ SpecReports []spec }
	if err := json.Unmarshal(data, &suites); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var r result
	for _, suite := range suites {
		for _, s := range suite.SpecReports {
			r.add(s)
		}
	}
	if len(r.passed)+len(r.failures) == 0 {
		return nil, fmt.Errorf("%s shows no spec that ran", path)
	}
	return &r, nil
}

func (r *result) add(s spec) {
	name := strings.Join(append(s.ContainerHierarchyTexts, s.LeafNodeText), " ")
	counts := slices.Contains(slices.Concat(append(s.ContainerHierarchyLabels, s.LeafNodeLabels)...), label)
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
