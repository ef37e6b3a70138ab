//go:build cluster && linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	strakecluster "github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const backedUp = `apiVersion: strake/v1
kind: Cluster
name: demo
provider:
  local: {}
kubernetes: {version: 1.37.2, storage: false, metrics: false, loadBalancer: false}
pools:
  control: {role: control-plane, count: 1}
  workers: {nodes: {a: {}}}
state:
  recipients: [%[1]s]
  s3: {bucket: acme, region: eu-west-1, endpoint: "%[2]s"}
backup:
  schedule: "* * * * *"
  keep: 1
  s3: {bucket: acme, region: eu-west-1, endpoint: "%[2]s"}
`

// serveBucket returns the endpoint of a bucket in which the key "nodes" has the manual's policy, and "broad" reads all.
func serveBucket(t *testing.T) string {
	sb, err := sandbox.Start(t.Context(), sandbox.Options{})
	testenv.Must(t, err)
	t.Cleanup(func() { sb.Close() })
	sim := awssim.New(sb)
	sim.CreateBucket("eu-west-1", "acme")
	page, err := os.ReadFile("../../docs/backups.md")
	_, rest, _ := strings.Cut(string(page), "```json\n")
	policy, _, _ := strings.Cut(rest, "```")
	broad := strings.Replace(policy, `"Statement": [`, `"Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"},`, 1)
	testenv.Must(t, errors.Join(err, sim.AddUser("nodes", "secret-of-nodes", policy), sim.AddUser("broad", "secret-of-broad", broad)))
	// The mirror's address is this namespace's own, and the machines reach it.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "198.18.0.1:0")
	testenv.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: sim}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func (c cluster) withBackupKey(name string) cluster {
	c.Env = append(slices.Clone(c.Env), "STRAKE_BACKUP_ACCESS_KEY_ID="+name, "STRAKE_BACKUP_SECRET_ACCESS_KEY=secret-of-"+name)
	return c
}

// awaitBackup waits until the only backup is one that was due after all that has happened so far.
func (c cluster) awaitBackup(node string) {
	c.t.Helper()
	now := c.on(node, "date -u +%Y%m%dT%H%M%SZ")
	c.eventually(func(context.Context) error {
		var list strakecluster.BackupList
		c.must(json.Unmarshal([]byte(c.strake("backup", "list", "-o", "json")), &list))
		if len(list.Backups) != 1 || !list.Backups[0].Own || filepath.Base(list.Backups[0].Location) < now {
			return fmt.Errorf("the backups are %+v\n%s", list, c.on(node, "journalctl -n 10 -u strake-backup"))
		}
		return nil
	})
}

func TestRestoreFromAScheduledBackup(t *testing.T) {
	needMirror(t)
	const plane = "demo-control-1"
	identity, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	file, text := filepath.Join(t.TempDir(), "cluster.yaml"), fmt.Appendf(nil, backedUp, identity.Recipient(), serveBucket(t))
	testenv.Must(t, os.WriteFile(file, text, 0o600))
	t.Setenv("STRAKE_AGE_KEY", identity.String())
	t.Setenv("AWS_ACCESS_KEY_ID", awssim.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", awssim.SecretKey)
	c := fromFile(t, file)

	c.stage("a key that can read the state is refused")
	c.withBackupKey("broad").refuses("apply --yes", "read s3://acme/strake/demo/state.json")
	if found := c.on(plane, "grep -rl secret-of- /var/lib/strake /etc/strake || true"); found != "" {
		t.Errorf("the refused key is in %s", found)
	}
	c.refuses("apply --yes", "STRAKE_BACKUP_ACCESS_KEY_ID")
	c.must(c.FetchKubeconfig(t.Context()))
	c.kubectl("create", "secret", "generic", "planted", "--from-literal=value=survives")
	if output := c.withBackupKey("nodes").strake("apply", "--yes"); strings.Contains(output, "secret-of-") {
		t.Errorf("apply shows the key:\n%s", output)
	}
	if drift := c.drift(); drift != "" {
		t.Errorf("without the key, the plan changes %s", drift)
	}
	if found := c.on("a", "grep -rls secret-of- /var/lib/strake /etc/strake || true"); found != "" {
		t.Errorf("the worker has the key in %s", found)
	}
	c.awaitBackup(plane)
	if status, err := c.Status(t.Context()); err != nil || status.Backup == nil || status.Backup.Last.IsZero() || status.Backup.Failure != "" {
		t.Errorf("the status says %+v, %v", status.Backup, err)
	}
	t.Log(c.strake("backup", "list"), c.on(plane, "grep -E 'VmHWM|VmRSS' /proc/$(systemctl show -P MainPID strake-backup)/status"))

	c.stage("every control plane is lost")
	c.must(c.Lose(t.Context(), plane))
	elsewhere := c
	elsewhere.Dir, elsewhere.Env = t.TempDir(), []string{"STRAKE_LOCAL_DIR=" + c.Path("machines")}
	c.must(os.WriteFile(elsewhere.Path("cluster.yaml"), text, 0o600))
	t.Log(elsewhere.strake("restore", "latest", "--yes"))
	c.must(c.Reconnect(t.Context()))
	if value := c.kubectl("get", "secret", "planted", "-o", "go-template={{.data.value | base64decode}}"); value != "survives" {
		t.Errorf("the Secret has %q", value)
	}
	if drift := c.drift(); drift != "" {
		t.Errorf("after the restore, the plan changes %s", drift)
	}
	c.stage("the new control plane goes on, and prunes")
	c.awaitBackup(plane)

	c.stage("a folder")
	_, bucket, _ := strings.Cut(string(text), "keep: 1\n")
	c.must(c.Edit("keep: 1\n"+bucket, "keep: 1\n"))
	c.applies()
	if found := c.on(plane, "grep -rl secret-of- /var/lib/strake /etc/strake || true"); found != "" {
		t.Errorf("the key is still in %s", found)
	}
	var location string
	c.eventually(func(context.Context) error {
		listing := strings.Fields(c.strake("backup", "list"))
		if location = listing[len(listing)-1]; !strings.HasPrefix(location, plane+":/var/backups/strake/demo/") {
			return fmt.Errorf("the list is %s", listing)
		}
		return nil
	})
	// Without --yes, a restore ends once it has read the backup and shown its plan.
	c.refuses("restore latest", "from the backup of", plane+":/var/backups/strake/demo/")

	c.must(c.Edit("backup:\n  schedule: \"* * * * *\"\n  keep: 1\n", ""))
	c.applies()
	if left := c.on(plane, "ls -d /var/lib/strake/backup /etc/strake/backup.json /var/backups/strake/demo/*/* 2>/dev/null || true"); !strings.HasPrefix(left, "/var/backups/") || strings.Contains(left, "\n") {
		t.Errorf("without a schedule, the control plane has %s", left)
	}
}
