package connect

import (
	"context"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/kube/drift"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// AskTimeout bounds one try of a wait. A healthy control plane answers at once.
	AskTimeout = 5 * time.Second
	// AnswerTimeout bounds a question that is asked only once, so that a busy control plane does not pass for a dead one.
	AnswerTimeout = 20 * time.Second
	// ReadyTimeout bounds the wait for the API, a node or the system's pods.
	ReadyTimeout = 5 * time.Minute
	// ReadyInterval spaces the tries of such a wait, each of which may be a TLS handshake.
	ReadyInterval = 250 * time.Millisecond
)

// Network makes clients of real servers.
type Network struct{}

// API implements Clients.
func (Network) API(target Target) (API, error) {
	client, err := kube.Connect(target.Credentials.Admin, target.Dial)
	if err != nil {
		return nil, err
	}
	return apiClient{client}, nil
}

// Etcd implements Clients.
func (Network) Etcd(ctx context.Context, target Target) (Etcd, error) {
	keys := target.Credentials
	client, err := etcd.Connect(ctx, "https://127.0.0.1:2379", keys.EtcdCA, keys.EtcdCert, keys.EtcdKey, target.Dial)
	if err != nil {
		return nil, err
	}
	return etcdClient{client}, nil
}

// EtcdData implements Clients.
func (Network) EtcdData(archive *backup.Archive, member backup.Member) (io.Reader, error) {
	return archive.Restore(member)
}

type etcdClient struct{ *etcd.Client }

func (c etcdClient) Versions() etcd.Versions { return c.Client.Versions }

// Kubernetes returns the API that a client reaches.
func Kubernetes(client *kube.Client) API { return apiClient{client} }

type apiClient struct{ *kube.Client }

func (c apiClient) Ping(ctx context.Context) error { return c.PingWithin(ctx, AnswerTimeout) }

func (c apiClient) RESTConfig() *rest.Config { return c.Config }

func (c apiClient) SurveyBuiltins(ctx context.Context, file *config.Cluster) (builtin.Survey, error) {
	return builtin.Read(ctx, c.Client, file)
}

func (c apiClient) ObserveAddons(ctx context.Context, set *addon.Set) (*addon.Observed, error) {
	return set.Observe(ctx, c.Config)
}

func (c apiClient) Server(name string) kube.Server { return kube.Server{Name: name, Client: c.Client} }

func (apiClient) RemovedAPIWarnings(ctx context.Context, servers []kube.Server, version string) []string {
	return kube.RemovedAPIWarnings(ctx, servers, version)
}

// marksName is the name of the ConfigMap with the marks.
const marksName = "strake"

func (c apiClient) Marks(ctx context.Context) (map[string]string, error) {
	marks, err := c.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, marksName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return map[string]string{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the ConfigMap %s: %w", marksName, err)
	}
	return marks.Data, nil
}

func (c apiClient) WriteMark(ctx context.Context, key, value string) error {
	mark := applycorev1.ConfigMap(marksName, metav1.NamespaceSystem).WithData(map[string]string{key: value})
	return wait.Until(ctx, ReadyTimeout, ReadyInterval, func(ctx context.Context) error {
		// A manager for each key, so that applying one leaves the other.
		_, err := c.CoreV1().ConfigMaps(metav1.NamespaceSystem).
			Apply(ctx, mark, metav1.ApplyOptions{FieldManager: "strake-" + key, Force: true})
		return err
	})
}

func (c apiClient) RestartKubeProxy(ctx context.Context) error {
	return drift.Restart(ctx, c.Client, drift.KubeProxy)
}
