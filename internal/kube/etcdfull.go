package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/wait"
)

// spaceExceeded is etcd's own wording, which the API server passes on with no code of its own.
const spaceExceeded = "database space exceeded"

// ErrEtcdFull is the error of every write to the API while etcd is at its quota. It ends the wait that the write is in.
var ErrEtcdFull = errors.New("etcd is full and refuses writes (" + spaceExceeded + "): run `strake etcd defrag`")

// fullEtcdNamer turns the API server's answer into ErrEtcdFull. It is in the client's Config, so add-ons have it too.
type fullEtcdNamer struct{ next http.RoundTripper }

func (n fullEtcdNamer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusInternalServerError {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(body, []byte(spaceExceeded)) {
		return nil, wait.Final(ErrEtcdFull)
	}
	named := *response
	named.Body = io.NopCloser(bytes.NewReader(body))
	return &named, nil
}

// WrappedRoundTripper lets client-go reach the connections, to close them.
func (n fullEtcdNamer) WrappedRoundTripper() http.RoundTripper { return n.next }

// UnlessEtcdFull wraps the tries of a wait for what others write, such as a kubelet, so that a full etcd ends it.
func UnlessEtcdFull(core corev1client.CoreV1Interface, try func(context.Context) error) func(context.Context) error {
	const first, later = 2 * time.Second, 10 * time.Second
	due := time.Now().Add(first)
	return func(ctx context.Context) error {
		err := try(ctx)
		if err == nil || time.Now().Before(due) {
			return err
		}
		due = time.Now().Add(later)
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		// Only a write tells, and this one changes nothing: etcd checks its quota before it finds that the name is taken.
		taken := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}
		if _, refusal := core.Namespaces().Create(ctx, taken, metav1.CreateOptions{}); errors.Is(refusal, ErrEtcdFull) {
			return refusal
		}
		return err
	}
}

// untilWritten is until for what only another's write can bring about.
func (c *Client) untilWritten(ctx context.Context, step *engine.Step, what string, timeout, interval time.Duration, try func(context.Context) error) error {
	return c.until(ctx, step, what, timeout, interval, UnlessEtcdFull(c.CoreV1(), try))
}
