//go:build cluster && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/node/stage/imagearchive/archivetest"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
	"github.com/strake-k8s/strake/test/lab"
)

// guide is a cluster that the commands of docs/develop.md make.
type guide struct{ cluster }

// sh runs commands as a user would, and returns all that they print.
func (g guide) sh(script string) (string, error) {
	shell := exec.CommandContext(g.t.Context(), "bash", "-eo", "pipefail", "-c", "exec 2>&1\n"+script)
	shell.Dir, shell.Env = g.Dir, g.Command(g.t.Context()).Env
	return lab.Output(shell)
}

// prints goes on after a failure, so that one run has all findings.
func (g guide) prints(script string, parts ...string) {
	g.t.Helper()
	output, err := g.sh(script)
	for _, part := range parts {
		if err == nil && !strings.Contains(output, part) {
			err = fmt.Errorf("%s\ndoes not print %q:\n%s", script, part, output)
		}
	}
	if err != nil {
		g.t.Error(err)
	}
}

func (g guide) serves(path, want string) {
	g.t.Helper()
	if err := wait.Until(g.t.Context(), 2*time.Minute, 500*time.Millisecond, func(context.Context) error {
		got, err := g.sh("curl -fsS -m 3 localhost:8080" + path)
		if err == nil && got != want+"\n" {
			return fmt.Errorf("the answer is %q, not %q", got, want)
		}
		return err
	}); err != nil {
		g.t.Error(err)
	}
}

func newGuide(t *testing.T) (guide, []string) {
	testenv.Program(t, "buildah")
	g := guide{example(t, "local.yaml")}
	g.Dir = g.Path("hello")
	store := t.TempDir()
	g.Env = []string{
		"PATH=" + filepath.Dir(g.Strake) + ":" + os.Getenv("PATH"), "KUBECONFIG=" + g.Path("kubeconfig"), "KUBECACHEDIR=" + store + "/kubectl",
		"CONTAINERS_STORAGE_CONF=" + store + "/storage.conf",
	}
	storage := fmt.Sprintf("[storage]\ndriver = 'vfs'\ngraphroot = '%s/images'\nrunroot = '%[1]s/run'\n", store)
	text, err := os.ReadFile("../../docs/develop.md")
	g.must(errors.Join(err, os.Mkdir(g.Dir, 0o755), os.WriteFile(store+"/storage.conf", []byte(storage), 0o600)))
	t.Cleanup(func() {
		if _, err := g.Run(context.WithoutCancel(t.Context()), "destroy", "--yes"); err != nil {
			t.Error(err)
		}
	})
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != 6 {
		t.Fatalf("the guide has %d blocks of commands", len(blocks))
	}
	return g, blocks
}

func TestTheGuideToDeveloping(t *testing.T) {
	g, blocks := newGuide(t)
	const worker, control = "hello-workers-1", "hello-control-1"
	g.stage("the guide")
	_, err := g.sh(blocks[0])
	g.must(err)
	g.prints(blocks[1], control+": sent 2 of 2 layers", worker+": sent 2 of 2 layers", "Loaded localhost/hello:dev")
	g.prints(blocks[2], "first build")
	g.prints(blocks[3], "edited in the folder")
	g.prints(blocks[4], control+": sent 1 of 2 layers, 0.0 MiB", worker+": sent 1 of 2 layers, 0.0 MiB")
	g.serves("/", "second build")

	g.stage("other archives")
	g.prints("buildah push -q localhost/hello:dev docker-archive:short.tar:short; gzip <short.tar | strake load - --nodes workers",
		"Loaded docker.io/library/short:latest", "imagePullPolicy")
	g.prints("strake ssh "+worker+" -- crictl inspecti short", `"pinned": true`)
	g.prints("! strake ssh "+control+" -- crictl inspecti short", "no such image")
	g.must(os.WriteFile(g.Path("foreign.tar"), archivetest.Docker("foreign:v1", "s390x", nil), 0o600))
	g.prints("! strake load foreign.tar", "is for linux/s390x", "2 of 2 nodes")
	g.prints("strake plan --detailed-exitcode", "No changes")
	g.prints("mkdir second; cd second; ! (strake init local --name hello && strake plan)", "applied from the folder "+g.Dir+".")

	g.stage("read-only holds")
	g.prints("! kubectl exec deployment/hello -- /busybox rm /www/live/index.html", "Read-only file system")
	g.prints(`kubectl run writer --image localhost/hello:dev --restart Never --overrides '{"spec": {
		"volumes": [{"name": "live", "hostPath": {"path": "/live"}}],
		"containers": [{"name": "writer", "image": "localhost/hello:dev", "command": ["/busybox", "rm", "/live/index.html"],
			"securityContext": {"privileged": true}, "volumeMounts": [{"name": "live", "mountPath": "/live"}]}]}}'
		kubectl wait pod/writer --for 'jsonpath={.status.phase}=Failed' --timeout 2m; kubectl get pod writer -o json; kubectl delete pod writer`,
		"cannot clear locked flags")
	g.prints("! strake ssh "+worker+" -- 'mount -o remount,bind,rw /live; rm /live/index.html'", "Read-only file system")

	g.stage("a node is lost")
	g.prints(`kubectl patch deployment hello -p '{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "` + control + `"},
		"tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]}}}}'; kubectl rollout status deployment/hello`)
	g.must(g.Kill(t.Context(), worker))
	g.serves("/", "second build")
	g.prints("strake list", "hello  degraded  1/2      "+g.Dir+"\n")

	g.stage("the folder becomes writable")
	const listing = `find live -printf '%p %U:%G %m %s %C@\n'`
	before, err := g.sh("mkdir live/part; touch live/part/file; chown -R 1234:5678 live; " + listing)
	g.must(errors.Join(err, g.Edit(", readOnly: true", "")))
	g.prints("strake apply --yes", "mounts./live", "restarts the machine")
	g.prints("strake ssh workers -- test -w /live; strake ssh control -- test -w /live")

	g.stage("a node is reset and replaced")
	// The kubelet mounts a subPath within its own folder, which a reset empties.
	g.prints(`kubectl run holder --image localhost/hello:dev --overrides '{"spec": {"terminationGracePeriodSeconds": 0,
		"volumes": [{"name": "live", "hostPath": {"path": "/live"}}],
		"containers": [{"name": "holder", "image": "localhost/hello:dev", "volumeMounts": [{"name": "live", "mountPath": "/part", "subPath": "part"}]}]}}'
		kubectl wait pod/holder --for condition=Ready --timeout 2m
		strake ssh ` + worker + ` -- kubeadm reset --force; kubectl delete pod holder --force`)
	g.prints("strake apply --yes --replace " + worker)
	g.serves("/live/", "edited in the folder")

	g.stage("stop and start")
	g.must(g.Edit("\npools:", "\nstopped: true\npools:"))
	g.prints("strake apply --yes; strake list -o json", `"state": "stopped"`)
	g.must(g.Edit("\nstopped: true", ""))
	g.prints("strake apply --yes; strake plan --detailed-exitcode; strake kubeconfig --merge --user ann")
	g.serves("/live/", "edited in the folder")

	g.stage("destroy")
	g.prints(blocks[5], "hello  running", "Removed from your kubeconfig: ann@hello, hello")
	g.prints("if grep hello kubeconfig; then false; fi; strake list", "no local cluster")
	if after, err := g.sh(listing); err != nil || after != before {
		t.Errorf("the folder was:\n%s\nand is:\n%s%v", before, after, err)
	}
}
