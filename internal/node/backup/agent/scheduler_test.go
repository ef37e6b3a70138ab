package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/strake-k8s/strake/internal/config/cron"
	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	kubeadm "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

var (
	operator = Key{awssim.AccessKey, awssim.SecretKey}
	narrow   = Key{"nodes", "the nodes' secret"}
)

func manualsPolicy(t *testing.T) string {
	page, err := os.ReadFile("../../../../docs/backups.md")
	testenv.Must(t, err)
	_, rest, _ := strings.Cut(string(page), "```json\n")
	policy, _, _ := strings.Cut(rest, "```")
	return policy
}

// startS3 returns the bucket of the manual, in which narrow has the manual's policy.
func startS3(t *testing.T) (*awssim.Sim, Bucket) {
	sb, err := sandbox.Start(t.Context(), sandbox.Options{})
	testenv.Must(t, err)
	t.Cleanup(func() { sb.Close() })
	sim := awssim.New(sb)
	server := httptest.NewServer(sim)
	t.Cleanup(server.Close)
	sim.CreateBucket("eu-west-1", "acme")
	testenv.Must(t, sim.AddUser(narrow.ID, narrow.Secret, manualsPolicy(t)))
	return sim, Bucket{Name: "acme", Region: "eu-west-1", Endpoint: server.URL, Prefix: "strake-backups/demo/"}
}

func plant(t *testing.T, in store, name string) {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, errors.Join(os.WriteFile(path, []byte("planted"), 0o600), in.Put(t.Context(), name, path)))
}

func holds(t *testing.T, in store, want ...string) {
	t.Helper()
	objects, err := in.List(t.Context(), "")
	testenv.Must(t, err)
	var names []string
	for _, o := range objects {
		names = append(names, o.Name)
	}
	if !slices.Equal(names, want) {
		t.Fatalf("it holds %q, not %q", names, want)
	}
}

type plane struct {
	*scheduler
	process *cplane.Process
}

// startPlanes returns three control planes with a real etcd, in the order of their turns.
func startPlanes(t *testing.T) []plane {
	ca, dir := cplane.NewCA(t), t.TempDir()
	cert, key := ca.Issue(t, "etcd")
	for name, content := range map[string][]byte{"ca": ca.PEM, "cert": cert, "key": key} {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	report := kubeadm.Report{
		Done: true, Credentials: kubeadm.Credentials{EtcdCA: ca.PEM, EtcdCert: cert, EtcdKey: key},
		Record: kubeadm.Record{ControlPlane: `{"version": "1.36.1"}`}, APIServerImage: "registry.invalid/kube-apiserver:v1.37.2",
	}
	host := rpc.Server{
		kubeadm.Status.Handle(func(context.Context, *rpc.Call, rpc.None) (kubeadm.Report, error) { return report, nil }),
		kubeadm.ReadPKI.Handle(func(context.Context, *rpc.Call, rpc.None) (kubeadm.PKI, error) {
			return kubeadm.PKI{"ca.key": []byte("the CA's key")}, nil
		}),
	}
	var peers []string
	for i := range 3 {
		peers = append(peers, fmt.Sprintf("%d=http://%s", i, cplane.FreeAddress(t)))
	}
	var started []plane
	for _, peer := range peers {
		name, address, _ := strings.Cut(peer, "=")
		url := "https://" + cplane.FreeAddress(t)
		started = append(started, plane{&scheduler{dir: t.TempDir(), etcd: url, host: host}, cplane.Run(t, "etcd",
			"--name", name, "--data-dir", t.TempDir(), "--listen-client-urls", url, "--advertise-client-urls", url,
			"--listen-peer-urls", address, "--initial-advertise-peer-urls", address, "--initial-cluster", strings.Join(peers, ","),
			"--client-cert-auth", "--trusted-ca-file", dir+"/ca", "--cert-file", dir+"/cert", "--key-file", dir+"/key")})
	}
	planes := make([]plane, len(started))
	for _, p := range started {
		place, _, err := p.awaitQuorum(t).turn(t.Context())
		testenv.Must(t, err)
		planes[place] = p
	}
	return planes
}

func (p plane) awaitQuorum(t *testing.T) member {
	etcd, err := p.member(t.Context())
	testenv.Must(t, err)
	p.process.Await(t, func(ctx context.Context) error { _, err := etcd.claimedNodes(ctx); return err })
	return etcd
}

func march(day, hour, minute int) time.Time {
	return time.Date(2027, 3, day, hour, minute, 0, 0, time.UTC)
}

func named(day int) string { return "new/" + march(day, 3, 0).Format(nameLayout) }

// begin gives a control plane a daily schedule from the first of March on.
func (p plane) begin(t *testing.T, to Destination, key Key, recipient string) {
	var err error
	p.Config = Config{Cluster: "demo", Keep: 2, Recipients: []string{recipient}, Destination: to}
	p.schedule, err = cron.Parse("0 3 * * *")
	testenv.Must(t, errors.Join(err, writeJSON(filepath.Join(p.dir, keyFile), key), writeJSON(filepath.Join(p.dir, statusFile), Status{Since: march(1, 0, 0)}),
		writeJSON(filepath.Join(p.dir, approvalFile), Approval{Digest: to.Digest(key)})))
}

func (p plane) steps(t *testing.T, now, again time.Time) {
	t.Helper()
	if got, failure := now.Add(p.step(t.Context(), now)), readReport(p.dir).Status.Failure; !got.Equal(again) || failure != "" {
		t.Fatalf("after a step at %s the next is at %s, not %s. Its failure: %s", now, got, again, failure)
	}
}

func TestThreeControlPlanes(t *testing.T) {
	planes := startPlanes(t)
	identity, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	recipient := identity.Recipient().String()
	const predecessors = "old/20200101T030000Z.backup"

	t.Run("each fills its own folder, and catches up once", func(t *testing.T) {
		for _, p := range planes {
			root := t.TempDir()
			p.begin(t, Destination{Folder: root, ID: "new"}, Key{}, recipient)
			plant(t, folder(root), predecessors)
			p.steps(t, march(1, 2, 0), march(1, 3, 0))
			for _, day := range []int{1, 2} {
				p.steps(t, march(day, 3, 0), march(day+1, 3, 0))
			}
			p.steps(t, march(9, 12, 0), march(10, 3, 0))
			holds(t, folder(root), named(2), named(9), predecessors)

			testenv.Must(t, os.Remove(filepath.Join(p.dir, approvalFile)))
			p.steps(t, march(10, 3, 0), march(11, 3, 0))
			holds(t, folder(root), named(2), named(9), predecessors)
		}
	})

	sim, bucket := startS3(t)
	mine := bucket.With(operator)
	plant(t, mine, predecessors)
	for _, p := range planes {
		p.begin(t, Destination{Bucket: bucket, ID: "new"}, narrow, recipient)
	}
	t.Run("a bucket gets one backup", func(t *testing.T) {
		planes[2].steps(t, march(1, 3, 0), march(1, 3, 6))
		planes[1].steps(t, march(1, 3, 0), march(1, 3, 3))
		holds(t, mine, predecessors)
		planes[0].steps(t, march(1, 3, 0), march(2, 3, 0))
		// A second upload would now fail.
		testenv.Must(t, sim.AddUser(narrow.ID, narrow.Secret, strings.Replace(manualsPolicy(t), `"s3:PutObject", `, "", 1)))
		planes[1].steps(t, march(1, 3, 3), march(2, 3, 0))
		planes[2].steps(t, march(1, 3, 6), march(2, 3, 0))
		holds(t, mine, named(1), predecessors)
		if readReport(planes[2].dir).Status.Last.IsZero() {
			t.Error("the third does not know of the backup")
		}
	})
	t.Run("it opens with the age key", func(t *testing.T) {
		sealed, err := mine.Get(t.Context(), named(1))
		testenv.Must(t, err)
		defer sealed.Close()
		plain, err := age.Decrypt(sealed, identity)
		testenv.Must(t, err)
		var snapshot strings.Builder
		got, err := archive.Read(plain, &snapshot)
		testenv.Must(t, err)
		if got.KubernetesVersion != "1.37.2" || string(got.Files["ca.key"]) != "the CA's key" || KeyIn(got.Files) != narrow ||
			string(got.Files[archive.SettingsFile]) != `{"version":"1.37.2"}` || snapshot.Len() == 0 {
			t.Errorf("it holds %+v", got)
		}
	})
	t.Run("a failure is told, and prunes nothing", func(t *testing.T) {
		planes[0].Keep = 1
		if wait := planes[0].step(t.Context(), march(2, 3, 0)); wait >= 24*time.Hour {
			t.Errorf("it is not tried again before the next is due")
		}
		testenv.WantError(t, errors.New(readReport(planes[0].dir).Status.Failure), "s3:PutObject")
		holds(t, mine, named(1), predecessors)
		testenv.Must(t, sim.AddUser(narrow.ID, narrow.Secret, manualsPolicy(t)))
		planes[0].Keep = 2
		planes[0].steps(t, march(2, 3, 1), march(3, 3, 0))
	})
	t.Run("the second stands in for the first", func(t *testing.T) {
		planes[0].process.Kill()
		planes[1].awaitQuorum(t)
		planes[1].steps(t, march(3, 3, 0), march(3, 3, 3))
		planes[1].steps(t, march(3, 3, 3), march(4, 3, 0))
		holds(t, mine, named(2), named(3), predecessors)
	})
	t.Run("a member without a quorum makes none", func(t *testing.T) {
		planes[1].process.Kill()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := planes[2].attempt(ctx, narrow, march(4, 4, 0), &Status{Since: march(1, 0, 0)})
		testenv.WantError(t, err)
		holds(t, mine, named(2), named(3), predecessors)
	})
}

func TestCredentialsHaveToWriteTheirOwnPlaceAndReadNoOther(t *testing.T) {
	sim, bucket := startS3(t)
	root, state := bucket, bucket
	root.Prefix, state.Prefix = "", "strake/demo/"
	plant(t, state.With(operator), "state.json")
	foreign := []Foreign{{Bucket: state, Objects: []string{"state.json"}}, {Bucket: root}}
	own := manualsPolicy(t)
	also := func(action, resource string) string {
		return strings.Replace(own, `"Statement": [`, fmt.Sprintf(`"Statement": [{"Effect": "Allow", "Action": %q, "Resource": "arn:aws:s3:::%s"},`, action, resource), 1)
	}
	for policy, want := range map[string]error{
		own: nil,
		also("s3:GetObject", "acme/strake-backups/demo/*"): nil,
		also("s3:GetObject", "acme/*"):                     ErrOverreach,
		also("s3:ListBucket", "acme"):                      ErrOverreach,
		strings.ReplaceAll(own, "demo", "other"):           ErrDenied,
		strings.Replace(own, `"s3:PutObject", `, "", 1):    ErrDenied,
		strings.Replace(own, `, "s3:DeleteObject"`, "", 1): ErrDenied,
	} {
		testenv.Must(t, sim.AddUser(narrow.ID, narrow.Secret, policy))
		err := errors.Join(CheckConfined(t.Context(), narrow, foreign), checkWritable(t.Context(), Destination{Bucket: bucket, ID: "new"}, narrow, t.TempDir()))
		if !errors.Is(err, want) {
			t.Errorf("got %v, not %v, with %s", err, want, policy)
		}
	}
	testenv.Must(t, checkWritable(t.Context(), Destination{Bucket: bucket, ID: "new"}, operator, t.TempDir()))
	holds(t, bucket.With(operator))
}

func TestBucketsAreAddressedAsAWSAsks(t *testing.T) {
	for want, bucket := range map[string]Bucket{
		"https://acme.s3.eu-west-1.amazonaws.com/a/b%20c":     {Name: "acme", Region: "eu-west-1"},
		"https://s3.eu-west-1.amazonaws.com/acme.org/a/b%20c": {Name: "acme.org", Region: "eu-west-1"},
		"https://acme.s3.cn-north-1.amazonaws.com.cn/a/b%20c": {Name: "acme", Region: "cn-north-1"},
		"https://store.invalid:9000/objects/acme/a/b%20c":     {Name: "acme", Region: "here", Endpoint: "https://store.invalid:9000/objects/"},
	} {
		if got := bucket.url("a/b c"); got != want {
			t.Errorf("got %s, not %s", got, want)
		}
	}
}
