package host

import (
	"testing"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

func TestDigestCoversSettingsAndNotSteps(t *testing.T) {
	p := Part{
		Address: "kernel/n1", Fields: map[string]string{"a": "b"}, Files: []File{{Path: "/etc/a", Content: []byte("a")}},
		Packages: []string{"a"}, Units: []string{"a.service"}, Setup: steps(touch.With("/a")),
	}
	stored := p.record("n1").Digest

	added := rpc.Method[rpc.None, rpc.None]{Name: "test.added"}.With(rpc.None{})
	p.Setup, p.Verify, p.Teardown = steps(added, needsFile.With("/a")), steps(needsFile.With("/a")), steps(added)
	if p.record("n1").Digest != stored {
		t.Error("other steps with the same settings changed the digest")
	}
	if p.Setup = steps(touch.With("/b")); p.record("n1").Digest == stored {
		t.Error("another setting left the digest as it was")
	}
}
