package backup

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// serve starts etcd with kubeadm's flags: as a first member, or to join the one given.
func serve(t *testing.T, program, data string, m Member, join ...Member) (*clientv3.Client, *cplane.Process) {
	url, peers, state := "http://"+cplane.FreeAddress(t), m.Name+"="+m.PeerURL, "new"
	for _, other := range join {
		peers, state = peers+","+other.Name+"="+other.PeerURL, "existing"
	}
	process := cplane.Run(t, program, "--name", m.Name, "--data-dir", data, "--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", m.PeerURL, "--initial-advertise-peer-urls", m.PeerURL, "--initial-cluster", peers, "--initial-cluster-state", state)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
	testenv.Must(t, err)
	t.Cleanup(func() { client.Close() })
	ready(t, client, process)
	return client, process
}

func ready(t *testing.T, client *clientv3.Client, process *cplane.Process) {
	process.Await(t, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, err := client.Get(ctx, "health", clientv3.WithSerializable())
		return err
	})
}

func newMember(t *testing.T, name string) Member {
	return Member{Name: name, PeerURL: "http://" + cplane.FreeAddress(t)}
}

// restore returns the data folder that a backup gives a member.
func restore(t *testing.T, path string, member Member) string {
	archive, err := Open(path, nil)
	testenv.Must(t, err)
	defer archive.Close()
	if !reflect.DeepEqual(archive.Contents, contents()) {
		t.Errorf("the backup holds %+v", archive.Contents)
	}
	data := filepath.Join(t.TempDir(), "data")
	testenv.Must(t, os.Mkdir(data, 0o700))
	untar := exec.CommandContext(t.Context(), "tar", "-xzf", "-", "-C", data)
	untar.Stdin, err = archive.Restore(member)
	testenv.Must(t, err)
	if output, err := untar.CombinedOutput(); err != nil || len(output) > 0 {
		t.Fatalf("tar: %v: %s", err, output)
	}
	return data
}

// Users have backups in this format, so never regenerate this file.
func TestABackupOfFormat1IsRestored(t *testing.T) {
	member := newMember(t, "new")
	restored, _ := serve(t, "etcd", restore(t, "testdata/format1.backup", member), member)
	got, err := restored.Get(t.Context(), "/A")
	if testenv.Must(t, err); len(got.Kvs) != 1 || string(got.Kvs[0].Value) != "before" {
		t.Errorf("the keys are %v", got.Kvs)
	}
}

// STRAKE_TEST_ETCDS lists more etcd programs, oldest first. Each restores its own backup and that of the one before.
func TestRestoreOntoANewMember(t *testing.T) {
	programs := append([]string{"etcd"}, filepath.SplitList(os.Getenv("STRAKE_TEST_ETCDS"))...)
	for i, to := range programs {
		for _, from := range programs[max(0, i-1) : i+1] {
			t.Run(from+" to "+to, func(t *testing.T) { restoreOntoANewMember(t, from, to) })
		}
	}
}

func restoreOntoANewMember(t *testing.T, from, to string) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "backup")
	old, process := serve(t, from, filepath.Join(t.TempDir(), "data"), newMember(t, "old"))
	_, err := old.MemberAddAsLearner(ctx, []string{newMember(t, "").PeerURL})
	testenv.Must(t, err)
	_, err = old.Put(ctx, "/A", "before")
	testenv.Must(t, err)
	testenv.Must(t, archive.Write(ctx, path, contents(), nil, func(ctx context.Context, w io.Writer) error {
		snapshot, err := old.Snapshot(ctx)
		if err != nil {
			return err
		}
		defer snapshot.Close()
		_, err = io.Copy(w, snapshot)
		return err
	}))
	late, err := old.Put(ctx, "/B", "after")
	testenv.Must(t, err)
	process.Kill()

	member := newMember(t, "new")
	restored, process := serve(t, to, restore(t, path, member), member)
	got, err := restored.Get(ctx, "/", clientv3.WithPrefix())
	if testenv.Must(t, err); len(got.Kvs) != 1 || string(got.Kvs[0].Value) != "before" {
		t.Errorf("the keys are %v", got.Kvs)
	}
	if got.Header.Revision <= late.Header.Revision || got.Header.ClusterId == late.Header.ClusterId {
		t.Errorf("the header went from %v to %v", late.Header, got.Header)
	}
	if change := <-restored.Watch(ctx, "/B", clientv3.WithRev(late.Header.Revision)); !errors.Is(change.Err(), rpctypes.ErrCompacted) {
		t.Errorf("an old watcher is not told to list again: %v", change.Err())
	}
	members, err := restored.MemberList(ctx)
	if testenv.Must(t, err); len(members.Members) != 1 || members.Members[0].PeerURLs[0] != member.PeerURL {
		t.Errorf("the members are %v", members.Members)
	}

	// It survives a restart, and the other control planes can join it.
	_, err = restored.Put(ctx, "/C", "new life")
	testenv.Must(t, err)
	process.Kill()
	process.Start(t)
	ready(t, restored, process)
	second := newMember(t, "second")
	_, err = restored.MemberAddAsLearner(ctx, []string{second.PeerURL})
	testenv.Must(t, err)
	joined, _ := serve(t, to, filepath.Join(t.TempDir(), "data"), second, member)
	got, err = joined.Get(ctx, "/", clientv3.WithPrefix(), clientv3.WithSerializable())
	if testenv.Must(t, err); len(got.Kvs) != 2 {
		t.Errorf("a new member has %v", got.Kvs)
	}
}

func TestLaterRestoreHasALaterRevision(t *testing.T) {
	if first, second := bump(time.Hour), bump(2*time.Hour); second-first < 3600*5000 || bump(-time.Hour) != bump(0) {
		t.Errorf("an hour apart, the bumps are %d and %d", first, second)
	}
}
