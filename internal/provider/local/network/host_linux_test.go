package network

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestResolvers(t *testing.T) {
	first, second := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	for _, c := range []struct{ first, second, want string }{
		{"# nameserver 192.0.2.9\nsearch x\nnameserver\t192.0.2.1 # ours\n", "nameserver 192.0.2.2", "[192.0.2.1]"},
		{"nameserver 127.0.0.53\n", "nameserver fe80::1%eth0\nnameserver 192.0.2.2", "[192.0.2.2]"},
		{"nameserver 0.0.0.0\nnameserver ::1\nnameserver\n", "", "[]"},
	} {
		for file, text := range map[string]string{first: c.first, second: c.second} {
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if got := fmt.Sprint(Resolvers([]string{first, first + ".missing", second})); got != c.want {
			t.Errorf("%q then %q: got %s, want %s", c.first, c.second, got, c.want)
		}
	}
}
