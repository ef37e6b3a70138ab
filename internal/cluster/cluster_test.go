package cluster

import (
	"strings"
	"testing"

	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestTheDefaultImageFollowsTheArchiveAndANewArchiveTheImages(t *testing.T) {
	archive := st.ReleasedArchive(t)
	for _, test := range []struct{ archive, nodes, images, systems string }{
		{"", "a: {}", "debian-13", "debian-12 debian-13"},
		{"", "a: {image: debian-13}", "debian-13", "debian-13"},
		{"", "a: {image: debian-12-bare}", "debian-12-bare", "debian-12"},
		{"", "a: {image: ubuntu-24.04}, b: {image: ami-12345678}, c: {}", "ubuntu-24.04 ami-12345678 debian-13", "debian-12 debian-13 ubuntu-24.04"},
		{archive, "a: {}", "debian-12", "debian-12 debian-13"},
		{archive, "a: {}, b: {image: debian-13}, c: {}", "debian-12 debian-13 debian-12", "debian-12 debian-13"},
		{archive + ".missing", "a: {}", "debian-13", "debian-12 debian-13"},
	} {
		given := options(t, state.Memory(), st.File(st.V134, st.Planes(test.nodes)))
		given.File.Bundle.Path = test.archive
		opened, err := Open(given)
		st.Must(t, err)
		for _, c := range []*Cluster{opened, Offline(given)} {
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

func TestTheSandboxAndTheRealCloudShareNoState(t *testing.T) {
	for inSandbox, want := range map[bool]string{false: "that of a real cluster", true: "made in the sandbox"} {
		given := options(t, state.Memory(), st.Small())
		given.Sandbox = inSandbox
		c, err := Open(given)
		st.Must(t, err)
		st.Must(t, c.identity.Save(true))
		_, err = Open(given)
		st.Must(t, err)

		given.Sandbox = !inSandbox
		_, err = Open(given)
		testenv.WantError(t, err, want)
	}
}
