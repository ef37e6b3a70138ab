package sandboxed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/node/remote"
)

func TestChangesStayInside(t *testing.T) {
	h := New(t)
	if got := h.Sh("findmnt -no FSTYPE /; hostname"); got != "overlay\nsandbox\n" {
		t.Fatalf("the root and the host name are %q", got)
	}
	path := filepath.Join(t.TempDir(), "inside")
	h.Write(path, "text")
	if _, err := os.Stat(path); err == nil || h.Read(path) != "text" {
		t.Errorf("%s must exist inside and only there", path)
	}
	if got := h.Sh("for f in vm/swappiness net/ipv4/ip_forward; do [ ! -w /proc/sys/$f ] || echo $f; done"); got != "net/ipv4/ip_forward\n" {
		t.Errorf("the writable settings are %q", got)
	}
	out, err := h.Run(t.Context(), remote.Command{Script: "systemctl daemon-reload; cat", Stdin: strings.NewReader("input")})
	if string(out) != "input" || err != nil || h.Calls() != "systemctl daemon-reload\n" {
		t.Errorf("got %q, %v", out, err)
	}
}
