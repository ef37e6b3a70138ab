package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/wait"
)

// Busybox is the image that the newest version's bundle brings to every node.
var Busybox = "registry.k8s.io/e2e-test-images/busybox:" + release.Newest().Busybox

// Web is a two-replica Service as anyone would write it: a readiness probe, and a moment to let go of its callers.
var Web = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: web
          image: ` + Busybox + `
          command: [sh, -c, "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
`

// Deploy applies manifests with the stock kubectl.
func (l Lab) Deploy(ctx context.Context, manifests string) error {
	if err := os.WriteFile(l.Path("manifests.yaml"), []byte(manifests), 0o600); err != nil {
		return err
	}
	_, err := l.Kubectl(ctx, "apply", "-f", l.Path("manifests.yaml"))
	return err
}

// OpenSSH returns ssh with the key and the pinned host keys that `strake inventory` has written.
func (l Lab) OpenSSH(ctx context.Context, cluster string, args ...string) *exec.Cmd {
	keys := l.Path(".strake", cluster, "ssh")
	return exec.CommandContext(ctx, "ssh", append([]string{
		"-F", "/dev/null", "-o", "BatchMode=yes", "-l", "root", "-i", keys + "/id_ed25519", "-o", "UserKnownHostsFile=" + keys + "/known_hosts",
	}, args...)...)
}

// Availability is what two clients saw.
type Availability struct {
	// Writes were acknowledged, and Lost of those are not there.
	Writes, Lost int
	// APIGap and ServiceGap are the longest times between two answers.
	APIGap, ServiceGap time.Duration
	// Failed has the errors of the requests that were refused or cut off. One that is only slow counts towards a gap.
	Failed error
}

func (a Availability) String() string {
	return fmt.Sprintf("%d of %d acknowledged writes lost, the API unreachable for at most %s and the Service for %s",
		a.Lost, a.Writes, a.APIGap.Round(100*time.Millisecond), a.ServiceGap.Round(100*time.Millisecond))
}

// The clients' ends of the tunnel. A lab has a network namespace to itself.
const (
	apiEnd     = "127.0.0.1:16444"
	serviceEnd = "127.0.0.1:18080"
)

// Under runs work while one client writes through the API and another calls Web, each ten times a second. Both stand on
// the node at address, and take the ways that its own programs do: its API proxy, and kube-proxy's rules.
func (l Lab) Under(ctx context.Context, cluster, address string, work func() error) (a Availability, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tunnel, err := l.tunnel(ctx, cluster, address)
	if err != nil {
		return a, err
	}
	defer func() { cancel(); _ = tunnel.Wait() }()
	config, err := clientcmd.BuildConfigFromFlags("https://"+apiEnd, l.Path("kubeconfig"))
	if err != nil {
		return a, err
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return a, err
	}
	if err := wait.Until(ctx, time.Minute, wait.Interval, callService); err != nil {
		return a, err
	}

	maps, written := client.CoreV1().ConfigMaps("default"), map[string]bool{}
	var clients sync.WaitGroup
	done := make(chan struct{})
	var serviceErr, apiErr error
	clients.Go(func() { a.ServiceGap, serviceErr = longestGap(ctx, "the Service", done, callService) })
	clients.Go(func() {
		a.APIGap, apiErr = longestGap(ctx, "the API", done, func(ctx context.Context) error {
			made, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "write-"}}, metav1.CreateOptions{})
			if err == nil {
				written[made.Name] = true
			}
			return err
		})
	})
	err = work()
	close(done)
	clients.Wait()
	if err != nil {
		return a, err
	}
	a.Writes, a.Failed = len(written), errors.Join(apiErr, serviceErr)
	kept, err := maps.List(ctx, metav1.ListOptions{})
	if err != nil {
		return a, err
	}
	for _, item := range kept.Items {
		delete(written, item.Name)
	}
	a.Lost = len(written)
	return a, nil
}

func (l Lab) tunnel(ctx context.Context, cluster, address string) (*exec.Cmd, error) {
	_, err := l.Run(ctx, "inventory")
	if err := errors.Join(err, l.FetchKubeconfig(ctx), l.Deploy(ctx, Web)); err != nil {
		return nil, err
	}
	if _, err := l.Kubectl(ctx, "rollout", "status", "deployment/web", "--timeout=2m"); err != nil {
		return nil, err
	}
	service, err := l.Kubectl(ctx, "get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
	if err != nil {
		return nil, err
	}
	tunnel := l.OpenSSH(ctx, cluster, "-N", "-L", apiEnd+":"+kubeadm.Endpoint, "-L", serviceEnd+":"+strings.TrimSpace(service)+":80", address)
	return tunnel, tunnel.Start()
}

func callService(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+serviceEnd, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// longestGap tries until done, and gives each try a second. It also returns the errors of those that failed sooner.
func longestGap(ctx context.Context, what string, done <-chan struct{}, try func(context.Context) error) (longest time.Duration, failed error) {
	ticks := time.Tick(100 * time.Millisecond)
	for last := time.Now(); ; {
		select {
		case <-done:
			return max(longest, time.Since(last)), failed
		case <-ticks:
		}
		limited, cancel := context.WithTimeout(ctx, time.Second)
		if err := try(limited); err == nil {
			if time.Since(last) > 2*time.Second {
				fmt.Fprintf(os.Stderr, "  %s was unreachable from %s to %s\n", what, last.Format(time.TimeOnly), time.Now().Format(time.TimeOnly))
			}
			longest, last = max(longest, time.Since(last)), time.Now()
		} else if limited.Err() == nil {
			failed = errors.Join(failed, fmt.Errorf("%s, at %s: %w", what, time.Now().Format(time.TimeOnly), err))
		}
		cancel()
	}
}
