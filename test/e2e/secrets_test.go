//go:build cluster && linux

package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/test/lab"
)

const planted = "planted-in-the-clear-"

func TestSecretsStayReadableThroughEncryptionRotationAndReboots(t *testing.T) {
	ctx := t.Context()
	c := fromFile(t, "testdata/secrets.yaml")
	c.applies()
	c.must(c.FetchKubeconfig(ctx))
	client := secretsClient{secrets: c.client().CoreV1().Secrets("default")}
	done, ended := make(chan struct{}), make(chan struct{})
	go func() { defer close(ended); client.run(ctx, done) }()
	stop := sync.OnceFunc(func() { close(done); <-ended })
	defer func() {
		stop()
		t.Logf("%d Secrets written and %d read; %d requests were sent again for want of an answer, and the longest took %s",
			client.written, client.reads, client.repeated, client.longest.Round(100*time.Millisecond))
		for _, failure := range client.failures {
			t.Error(failure)
		}
	}()
	c.kubectl("create", "secret", "generic", "gone", "--from-literal=value="+planted)
	c.kubectl("delete", "secret", "gone")
	if !c.snapshotHas(planted) {
		t.Fatal("the value is not found even without encryption")
	}

	c.stage("encryption is turned on")
	c.must(c.Edit("secretsEncryption: false", "secretsEncryption: true"))
	c.applies()
	if c.snapshotHas(planted) || !c.snapshotHas("k8s:enc:secretbox:v1:key-1-") {
		t.Error("a fresh snapshot has a value in the clear, or none under the first key")
	}

	c.stage("a rotation is killed")
	c.must(c.KillAt(ctx, "vault-control-2 begins to write", time.Second, "secrets", "rotate", "--yes"))
	if drift := c.drift(); !strings.Contains(drift, "encryption/vault") {
		t.Errorf("after the kill, the plan changes %q", drift)
	}
	c.strake("secrets", "rotate", "--yes")

	c.stage("all nodes are rebooted")
	c.strake("reboot", "--all", "--yes")
	c.applies()
	stop()
	for i := range client.written {
		client.read(ctx, i)
	}
	if c.snapshotHas(planted) || c.snapshotHas("secretbox:v1:key-1-") || !c.snapshotHas("secretbox:v1:key-2-") {
		t.Error("a fresh snapshot has a value in the clear or under the first key, or none under the second")
	}
	key := c.on("vault-control-3", `sudo grep -o '"secret":"[^"]*' /etc/kubernetes/pki/encryption.json | cut -c11-`)
	if found, _ := lab.Output(exec.CommandContext(ctx, "grep", "-rlF", key, c.Path(".strake"))); len(key) != 44 || found != "" {
		t.Errorf("the control plane has %d characters of keys, and the state has them in %q", len(key), found)
	}
}

func (c cluster) client() kubernetes.Interface {
	c.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", c.Path("kubeconfig"))
	c.must(err)
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	c.must(err)
	return client
}

// snapshotHas takes a backup that is not encrypted, and looks through all of it.
func (c cluster) snapshotHas(text string) bool {
	c.t.Helper()
	c.strake("backup", "-o", "fresh.backup")
	file, err := os.Open(c.Path("fresh.backup"))
	c.must(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	c.must(err)
	content, err := io.ReadAll(unzipped)
	c.must(err)
	return bytes.Contains(content, []byte(text))
}

// secretsClient uses the kubeconfig's one address. It repeats a request that gets no answer while that address moves.
type secretsClient struct {
	secrets                  typedv1.SecretInterface
	written, reads, repeated int
	longest                  time.Duration
	failures                 []error
}

// run writes a Secret, and reads it and an older one, five times a second.
func (s *secretsClient) run(ctx context.Context, done <-chan struct{}) {
	random := rand.New(rand.NewPCG(1, 1))
	for ticks := time.Tick(200 * time.Millisecond); ; <-ticks {
		select {
		case <-done:
			return
		default:
		}
		name := fmt.Sprint("s", s.written)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"value": planted + name}}
		s.ask(ctx, "write "+name, func(ctx context.Context) error {
			if _, err := s.secrets.Create(ctx, secret, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return nil
		})
		s.written++
		s.read(ctx, s.written-1)
		s.read(ctx, random.IntN(s.written))
	}
}

func (s *secretsClient) read(ctx context.Context, number int) {
	name := fmt.Sprint("s", number)
	s.reads++
	s.ask(ctx, "read "+name, func(ctx context.Context) error {
		secret, err := s.secrets.Get(ctx, name, metav1.GetOptions{})
		if err == nil && string(secret.Data["value"]) != planted+name {
			return apierrors.NewBadRequest("it has another value")
		}
		return err
	})
}

// ask counts every error that a server answers with as a failure.
func (s *secretsClient) ask(ctx context.Context, what string, request func(context.Context) error) {
	for began := time.Now(); ; s.repeated++ {
		limited, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := request(limited)
		cancel()
		s.longest = max(s.longest, time.Since(began))
		if _, answered := errors.AsType[*apierrors.StatusError](err); err != nil && (answered || time.Since(began) > 30*time.Second) {
			s.failures = append(s.failures, fmt.Errorf("%s, at %s: %w", what, time.Now().Format(time.TimeOnly), err))
			return
		} else if err == nil {
			return
		}
		time.Sleep(200 * time.Millisecond)
	}
}
