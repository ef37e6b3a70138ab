package verbose_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine/verbose"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestARequestIsShownWithoutItsContent(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	var shown string
	ctx := verbose.With(t.Context(), func(line string) { shown = line })
	address := strings.Replace(server.URL, "//", "//user:planted@", 1) + "/things?q=planted"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader("planted"))
	testenv.Must(t, err)
	response, err := verbose.Transport(http.DefaultTransport).RoundTrip(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	if !regexp.MustCompile(`^127\.0\.0\.1:\d+ POST /things: 404 Not Found \([\d.ms]+\)$`).MatchString(shown) {
		t.Errorf("shown: %q", shown)
	}
}
