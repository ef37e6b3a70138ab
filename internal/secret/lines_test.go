package secret_test

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/secret"
)

func TestAKeyIsMaskedAlsoLineByLine(t *testing.T) {
	var got []string
	redact := (&secret.Redactor{}).Lines()
	for _, line := range []string{"before", "unit: -----BEGIN EC PRIVATE KEY-----", "unit: MHcCAQEE", "unit: -----END EC PRIVATE KEY-----", "after"} {
		got = append(got, redact(line))
	}
	if want := "before, unit: [redacted], [redacted], [redacted], after"; strings.Join(got, ", ") != want {
		t.Errorf("got %q", got)
	}
}
