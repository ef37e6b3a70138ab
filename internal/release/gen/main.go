// Command gen brings the starters, the examples, the tests' clusters and the docs up to date with the table of releases. Its argument is the
// module's root.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/release"
)

//go:generate go run . ../../..

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: gen ROOT")
		os.Exit(1)
	}
	files, err := stale(os.Args[1])
	for path, content := range files {
		err = errors.Join(err, os.WriteFile(path, content, 0o644))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

// stale returns the right content of each file that does not have it, by path.
func stale(root string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, pattern := range []string{
		"internal/provider/*/starter.yaml", "internal/provider/aws/*/starter.yaml", "examples/*.yaml", "docs/*.md", "README.md",
		"test/conformance/cluster.yaml", "test/e2e/testdata/day2.yaml", "test/e2e/testdata/rack.yaml",
	} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern))
		if len(paths) == 0 {
			return nil, fmt.Errorf("%s has no %s", root, pattern)
		}
		for _, path := range paths {
			have, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			if want := update(have); !bytes.Equal(have, want) {
				files[path] = want
			}
		}
	}
	return files, nil
}

// versionKey matches a cluster file up to the value of kubernetes.version, in block or flow style.
const versionKey = `(?m)^(kubernetes:(?:.*\n(?:  .*\n)*?  | \{)version: )`

var (
	fullVersion    = regexp.MustCompile(versionKey + `\d+\.\d+\.\d+`)
	eksVersion     = regexp.MustCompile(versionKey + `"\d+\.\d+"`)
	supportedRange = regexp.MustCompile(`(Kubernetes is |Strake installs Kubernetes )\d+\.\d+ to \d+\.\d+`)
	tablesBlock    = regexp.MustCompile(`(?s)(<!-- generated from internal/release -->\n).*(<!-- end -->)`)
)

func update(text []byte) []byte {
	text = fullVersion.ReplaceAll(text, []byte("${1}"+release.Newest().Patch))
	text = eksVersion.ReplaceAll(text, []byte(`${1}"`+release.NewestOnEKS().Minor+`"`))
	text = supportedRange.ReplaceAll(text, []byte("${1}"+release.Range()))
	return tablesBlock.ReplaceAll(text, []byte("${1}\n"+tables()+"${2}"))
}

func tables() string {
	return table(func(r release.Release) []string {
		return []string{r.Patch, date(r.EndOfLife), date(r.EKS.EndOfSupport)}
	}, "Suggested", "End of life", "End of EKS's standard support") + table(func(r release.Release) []string {
		return []string{r.Etcd, r.CoreDNS, r.Pause, r.Busybox, r.Runtime.Containerd, r.Runtime.Runc, r.Runtime.CNIPlugins, r.Crictl}
	}, "etcd", "CoreDNS", "pause", "busybox", "containerd", "runc", "CNI plugins", "crictl") + table(func(r release.Release) []string {
		return []string{r.Charts.Cilium, r.Charts.Calico, r.Charts.Flannel}
	}, "Cilium's chart", "Calico's chart", "Flannel's chart") + table(func(r release.Release) []string {
		return []string{r.Addons.MetricsServer, r.Addons.LocalPath, r.Addons.MetalLB}
	}, "metrics-server", "local-path-provisioner", "MetalLB") + table(func(r release.Release) []string {
		a := r.Addons
		return []string{r.AWSController, a.EBSDriver, a.AWSLoadBalancerChart, a.UpCloudController, a.UpCloudDriver}
	}, "AWS's cloud controller", "EBS driver", "EKS's load balancer chart", "UpCloud's cloud controller", "UpCloud's driver")
}

func table(cells func(release.Release) []string, headings ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "| Kubernetes | %s |\n| --- |%s\n", strings.Join(headings, " | "), strings.Repeat(" --- |", len(headings)))
	for _, r := range release.All() {
		fmt.Fprintf(&text, "| %s | %s |\n", r.Minor, strings.Join(cells(r), " | "))
	}
	return text.String() + "\n"
}

func date(day time.Time) string {
	if day.IsZero() {
		return "Not known"
	}
	return day.Format(time.DateOnly)
}
