package secret_test

import (
	"testing"

	"github.com/strake-k8s/strake/internal/secret"
)

func TestRedactorKnowsShapesAndEncodings(t *testing.T) {
	var redactor secret.Redactor
	redactor.AddURL("http://proxy:s%3Fcret%20word@proxy.invalid:3128")
	for text, want := range map[string]string{
		"raw s?cret word":                                    "raw [redacted]",
		"query s%3Fcret+word":                                "query [redacted]",
		"Basic cHJveHk6cz9jcmV0IHdvcmQ=":                     "Basic [redacted]=",
		"get https://bob:other@mirror.invalid/v1 failed":     "get https://bob:[redacted]@mirror.invalid/v1 failed",
		"join --token abcdef.0123456789abcdef now":           "join --token [redacted] now",
		"client-key-data: QUJD\nnext":                        "client-key-data: [redacted]\nnext",
		"a\n-----BEGIN EC PRIVATE KEY-----\nQUJD\ncut short": "a\n[redacted]",
		"https://10.0.0.1:6443/api is up":                    "https://10.0.0.1:6443/api is up",
	} {
		if got := redactor.Redact(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestRedactorKnowsTokensInURLs(t *testing.T) {
	for _, url := range []string{
		"https://hunter2@c.invalid", "https://hunter2:@c.invalid", "https://hunter2:x-oauth-basic@c.invalid", "https://c.invalid/?t=hunter2&page=1",
	} {
		var redactor secret.Redactor
		redactor.AddURL(url)
		if got := redactor.Redact("hunter2 is refused at page 1"); got != "[redacted] is refused at page 1" {
			t.Errorf("after %s, got %q", url, got)
		}
	}
	const text, want = "get https://abc@c.invalid/a?v=1&access_token=abc: ssh://me@host", "get https://[redacted]@c.invalid/a?v=1&access_token=[redacted] ssh://me@host"
	if got := new(secret.Redactor).Redact(text); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
