package kubeadm_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
	"github.com/strake-k8s/strake/internal/wait"
)

func TestTheProxyFollowsReadiness(t *testing.T) {
	testenv.Root(t)
	var ready [2]atomic.Bool
	var servers [2]*httptest.Server
	var addresses []netip.AddrPort
	for i := range servers {
		servers[i] = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/readyz" && !ready[i].Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
			fmt.Fprint(w, i)
		}))
		servers[i].Config.ErrorLog = log.New(io.Discard, "", 0)
		servers[i].StartTLS()
		defer servers[i].Close()
		addresses = append(addresses, netip.MustParseAddrPort(servers[i].Listener.Addr().String()))
	}
	listen, path := cplane.FreeAddress(t), filepath.Join(t.TempDir(), "haproxy.cfg")
	testenv.Must(t, os.WriteFile(path, []byte(kubeadm.ProxyConfig(listen, addresses)), 0o600))
	haproxy := exec.CommandContext(t.Context(), testenv.Program(t, "haproxy"), "-db", "-f", path)
	haproxy.Stderr = t.Output()
	testenv.Must(t, haproxy.Start())
	t.Cleanup(func() { _ = haproxy.Wait() })

	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		RootCAs: servers[0].Client().Transport.(*http.Transport).TLSClientConfig.RootCAs,
	}}}
	onlyReaches := func(want string) {
		t.Helper()
		testenv.Must(t, wait.Until(t.Context(), time.Minute, wait.Interval, func(ctx context.Context) error {
			for range 6 {
				if got, err := get(ctx, client, "https://"+listen); err != nil || got != want {
					return fmt.Errorf("reached %q, want %s: %w", got, want, err)
				}
			}
			return nil
		}))
	}
	ready[0].Store(true)
	onlyReaches("0")
	ready[0].Store(false)
	ready[1].Store(true)
	onlyReaches("1")
	// With none ready, the one that listens gets all.
	servers[1].Close()
	onlyReaches("0")
}

func get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
