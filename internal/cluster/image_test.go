package cluster

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
)

// releasedArchive returns an archive of format 1, which holds packages for debian-12.
func releasedArchive(t *testing.T) string {
	t.Helper()
	packed, err := os.Open("../release/bundle/testdata/format1.tar.gz")
	must(t, err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	must(t, err)
	data, err := io.ReadAll(unpacked)
	must(t, err)
	path := filepath.Join(t.TempDir(), "old.bundle")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestTheDefaultImageFollowsTheArchiveAndANewArchiveTheImages(t *testing.T) {
	archive := releasedArchive(t)
	for _, test := range []struct{ archive, nodes, images, systems string }{
		{"", "a: {}", "debian-13", "debian-12 debian-13"},
		{"", "a: {image: debian-13}", "debian-13", "debian-13"},
		{"", "a: {image: debian-12-bare}", "debian-12-bare", "debian-12"},
		{"", "a: {image: ubuntu-24.04}, b: {image: ami-12345678}, c: {}", "ubuntu-24.04 ami-12345678 debian-13", "debian-12 debian-13 ubuntu-24.04"},
		{archive, "a: {}", "debian-12", "debian-12 debian-13"},
		{archive, "a: {}, b: {image: debian-13}, c: {}", "debian-12 debian-13 debian-12", "debian-12 debian-13"},
		{archive + ".missing", "a: {}", "debian-13", "debian-12 debian-13"},
	} {
		options := empty(t).open(file(v134, planes(test.nodes))).Options
		options.File.Bundle.Path = test.archive
		opened, err := Open(options)
		must(t, err)
		for _, c := range []*Cluster{opened, Offline(options)} {
			var images []string
			for _, node := range c.File.Nodes {
				images = append(images, node.Image)
			}
			if got, systems := strings.Join(images, " "), strings.Join(c.Systems(), " "); got != test.images || systems != test.systems {
				t.Errorf("%+v: the images are %q, and the systems %q", test, got, systems)
			}
		}
	}
}

func TestPlanRefusesANewMachineThatTheArchiveCannotPrepare(t *testing.T) {
	archive := releasedArchive(t)
	text := func(nodes string) string {
		return strings.Replace(file(v134, planes(nodes)), "name: demo,", "name: demo, bundle: {path: "+archive+"},", 1)
	}
	empty(t).refuses(text("a: {image: debian-13}"), Request{Until: engine.Infrastructure}, "a would be made from debian-13")
	for _, nodes := range []string{"a: {}", "a: {image: debian-12}", "a: {image: ami-12345678}"} {
		empty(t).plan(text(nodes))
	}
	running(t, text("a: {image: debian-13}")).plan(text("a: {image: debian-13}"))
}
