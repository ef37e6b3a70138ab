package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// testRules stand for one provider that makes machines and one that adopts them.
func testRules() []Rules {
	return []Rules{
		{Name: "local", Honours: []Feature{
			FeatureImage, FeatureCPU, FeatureMemory, FeatureCount, FeaturePrivateAddress, FeatureDiskSize, FeatureStopped,
		}},
		{Name: "hosts", Honours: []Feature{
			FeatureAddress, FeaturePrivateAddress, FeatureDiskDevice, FeatureSSHPort, FeatureHostKeys, FeatureKnownHosts,
			FeatureBastion, FeatureInstallerUser,
		}},
	}
}

func TestMain(m *testing.M) {
	os.Setenv("HOME", "/home/tester")
	os.Exit(m.Run())
}

// file completes a fragment with those top-level keys of a small valid file that it lacks. They come after it, so that
// the fragment keeps its line numbers.
func file(fragment string) string {
	pools := "pools: {control: {role: control-plane, count: 1}}"
	if strings.Contains(fragment, "provider: {hosts") {
		pools = "pools: {control: {role: control-plane, nodes: {cp: {address: cp.invalid}}}}"
	}
	text := strings.TrimPrefix(fragment, "\n") + "\n"
	for _, line := range []string{
		"apiVersion: strake/v1", "kind: Cluster", "name: demo", "provider: {local: {}}", "kubernetes: {version: 1.34.3}", pools,
	} {
		if key, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+text, "\n"+key) {
			text += line + "\n"
		}
	}
	return text
}

func load(t *testing.T, fragment string) *Cluster {
	t.Helper()
	c, err := Parse("/project/cluster.yaml", []byte(file(fragment)), testRules())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func diagnose(t *testing.T, path, text string, rules []Rules) Diagnostics {
	t.Helper()
	c, err := Parse(path, []byte(text), rules)
	var all Diagnostics
	if !errors.As(err, &all) || c != nil {
		t.Fatalf("got %v, want diagnostics for\n%s", err, text)
	}
	return all
}

// expect takes a fragment with a » before each mistake, and a part of each message in order. There may be no others.
func expect(t *testing.T, fragment string, messages ...string) {
	t.Helper()
	expectWith(t, "/project/cluster.yaml", testRules(), fragment, messages...)
}

func expectWith(t *testing.T, path string, rules []Rules, fragment string, messages ...string) {
	t.Helper()
	var places []string
	for i, line := range strings.Split(strings.TrimPrefix(fragment, "\n"), "\n") {
		column := 1
		for _, r := range line {
			if r == '»' {
				places = append(places, fmt.Sprintf("%d:%d", i+1, column))
			} else {
				column++
			}
		}
	}
	if len(places) != len(messages) {
		t.Fatalf("%d marks for %d messages in %s", len(places), len(messages), fragment)
	}
	got := diagnose(t, path, file(strings.ReplaceAll(fragment, "»", "")), rules)
	same := len(got) == len(messages)
	for i := 0; same && i < len(got); i++ {
		same = fmt.Sprintf("%d:%d", got[i].Line, got[i].Column) == places[i] && strings.Contains(got[i].Message, messages[i])
	}
	if !same {
		t.Errorf("want %q at %v, got\n%v", messages, places, got)
	}
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (c *Cluster) node(t *testing.T, name string) Node {
	t.Helper()
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	t.Fatalf("there is no node %s", name)
	return Node{}
}
