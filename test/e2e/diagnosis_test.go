//go:build cluster && linux

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/strake-k8s/strake/internal/node/diagnose/support"
	"github.com/strake-k8s/strake/internal/node/diagnose/support/supporttest"
	"github.com/strake-k8s/strake/test/lab"
)

const (
	diagControl = "diag-control-1"
	diagWorker  = "diag-workers-1"
)

func TestDiagnosis(t *testing.T) {
	c := fromFile(t, "testdata/diagnosis.yaml")
	c.must(errors.Join(
		os.MkdirAll(c.Path("chart", "templates"), 0o700),
		os.WriteFile(c.Path("chart", "Chart.yaml"), []byte("{apiVersion: v2, name: chart, version: 1.0.0}"), 0o600),
		os.WriteFile(c.Path("chart", "templates", "secret.yaml"),
			[]byte("apiVersion: v1\nkind: Secret\nmetadata: {name: chart}\nstringData: {word: {{ .Values.word }} }\n"), 0o600),
	))
	c.applies()
	c.must(c.FetchKubeconfig(t.Context()))

	c.stage("tools")
	c.prints("ssh workers -- sudo crictl info", `"RuntimeReady"`)
	c.prints("ssh control -- sudo kubectl get nodes", diagControl+": "+diagWorker)
	c.prints("ssh control -- sudo kubeadm certs renew admin.conf && sudo kubectl auth whoami", "kubernetes-admin")
	c.runsOnAPool()
	c.showsCalls()

	c.stage("support")
	planted := c.plantSecrets()
	files := c.support(planted)
	files.Have(t, "cluster.yaml", "version: 1.37.2", "registry.example.com", "/etc/leak.conf")
	files.Have(t, "status.json", diagWorker)
	files.Have(t, "api/version.json", "v1.37.2")
	files.Have(t, "api/nodes.json", diagWorker, "KubeletReady")
	files.Have(t, "api/kube-system/events.json", "Started")
	files.Have(t, "api/kube-system/deployments.json", "coredns")
	files.Have(t, "api/kube-system/pods.json", "GREETING", "talker")
	files.Have(t, "api/kube-system/logs/talker/talker.log", "hello [redacted]")
	files.Have(t, support.GapsFile, "logs/keeper: the pod is given a Secret")
	for name, part := range map[string]string{
		"journal/kubelet.log": "kubelet[", "journal/containerd.log": "containerd[", "journal/strake.log": "[redacted]", "kubeadm.log": "[",
		"manifests/etcd.json": "--data-dir=/var/lib/etcd", "manifests/kube-controller-manager.json": "--cluster-signing-duration=1000h",
		"pods/etcd.log": "raft", "disk-use.txt": "Use%", "addresses.txt": "inet ", "routes.txt": "10.244.", "iptables.txt": "KUBE-",
		"containers.txt": "kube-apiserver", "units.txt": "Id=kubelet.service", "kubelet-version.txt": "v1.37.2",
	} {
		files.Have(t, "nodes/"+diagControl+"/"+name, part)
	}

	c.stage("a broken cluster")
	c.must(c.Kill(t.Context(), diagWorker))
	c.on(diagControl, "systemctl stop kubelet && crictl stop --timeout 0 $(crictl ps --quiet --name kube-apiserver) && systemctl stop containerd")
	// Only the API could tell that these words, which the test has also put into the journal, are a pod's.
	files = c.support(slices.DeleteFunc(planted, func(value string) bool {
		return slices.Contains([]string{"planted", "planted-on-pod", "plantedargument", "planted-in-pod-env"}, value)
	}))
	files.Have(t, "nodes/"+diagControl+"/pods/kube-apiserver.log", "Serving securely")
	files.Have(t, support.GapsFile, "api/nodes.json: ", "nodes/"+diagWorker+": ")
	c.showsLogs()
}

// prints checks the output of a command, and lets the test go on.
func (c cluster) prints(command string, parts ...string) string {
	c.t.Helper()
	output, err := c.Run(c.t.Context(), strings.Fields(command)...)
	if err != nil || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(output, part) }) {
		c.t.Errorf("%s does not say all of %q: %v\n%.1500s", command, parts, err, output)
	}
	return output
}

func (c cluster) runsOnAPool() {
	command := c.Command(c.t.Context(), "ssh", "workers", "--", `cat; printf '\033[2Jend'; exit 3`)
	command.Stdin = strings.NewReader("input\n")
	output, err := lab.Output(command)
	if output != diagWorker+": input\n"+diagWorker+": [2Jend\n" || !strings.Contains(fmt.Sprint(err), diagWorker+": exit status 3") {
		c.t.Errorf("a command on a pool gives %q, %v", output, err)
	}
	shell := c.Command(c.t.Context(), "ssh", "workers")
	shell.Stdin = strings.NewReader("hostname\n")
	if output, err := lab.Output(shell); err != nil || !strings.HasSuffix(output, diagWorker+"\n") {
		c.t.Errorf("a shell on a pool gives %q, %v", output, err)
	}
}

func (c cluster) showsCalls() {
	var stdout, stderr bytes.Buffer
	command := c.Command(c.t.Context(), "plan", "-o", "json", "--verbose")
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	call := regexp.MustCompile(`(?m)^\d\d:\d\d:\d\d\.\d+ ` + diagWorker + ` host\.\w+: ok \(`)
	if err != nil || !json.Valid(stdout.Bytes()) || !call.Match(stderr.Bytes()) || strings.Contains(stderr.String(), "planted") {
		c.t.Errorf("a verbose plan: %v\n%s%s", err, &stdout, &stderr)
	}
}

const leakingPods = `
apiVersion: v1
kind: Secret
metadata: {name: kept, namespace: kube-system}
stringData: {word: plantedsecret}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept, namespace: kube-system}
data: {word: plantedconfigmap}
---
apiVersion: v1
kind: Pod
metadata: {name: keeper, namespace: kube-system}
spec:
  containers:
    - {name: keeper, image: IMAGE, command: [sh, -c, "echo $word; exec sleep 999"], envFrom: [{secretRef: {name: kept}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: talker, namespace: kube-system, annotations: {note: planted-on-pod}}
spec:
  containers:
    - name: talker
      image: IMAGE
      command: [sh, -c, "echo hello $GREETING $1; echo $GREETING | base64; cat /run/secrets/*/*/token /var/run/secrets/*/*/token; echo; exec sleep 999"]
      args: [sh, --password=plantedargument]
      env: [{name: GREETING, value: planted-in-pod-env}]
`

// plantSecrets adds to the file's those that only a running cluster can have, and has a unit print them. It returns them all.
func (c cluster) plantSecrets() []string {
	c.must(os.WriteFile(c.Path("pods.yaml"), []byte(strings.ReplaceAll(leakingPods, "IMAGE", c.busybox())), 0o600))
	c.eventually(func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "apply", "-f", c.Path("pods.yaml"))
		return err
	})
	c.kubectl("wait", "-n", "kube-system", "--for=condition=Ready", "--timeout=90s", "pod/keeper", "pod/talker")

	identity, err := age.GenerateX25519Identity()
	c.must(err)
	planted := []string{
		"planted-in-env", "planted-in-flag", "planted-in-annotation", "plantedregistry", "plantedmirror", "plantedproxy", "plantedfile",
		"plantedscript", "planted-script-word", "planted-in-helm", "planted-on-pod", "plantedargument", "planted-in-pod-env",
		identity.String(), strings.TrimSpace(c.kubectl("create", "token", "default")), c.on(diagControl, "kubeadm token create"),
	}
	var leaks strings.Builder
	for _, value := range planted {
		encoded := base64.StdEncoding.EncodeToString([]byte(value + "\n"))
		leaks.WriteString(value + "\n" + encoded + "\n")
		planted = append(planted, encoded[:len(encoded)-4])
	}
	keys := c.on(diagControl, `cat /etc/kubernetes/pki/{ca.key,encryption.json}; echo; grep -rh client-key-data: /etc/kubernetes`)
	command := c.Command(c.t.Context(), "ssh", diagControl, "--", "cat >/run/leaks && systemd-run --wait --unit strake-leak cat /run/leaks && journalctl --sync")
	command.Stdin = strings.NewReader(leaks.String() + keys + "\n")
	_, err = lab.Output(command)
	c.must(err)
	// They are there to be found.
	c.prints("ssh "+diagControl+" -- journalctl --all --unit strake-leak", append(planted[:13:13], "PRIVATE KEY")...)
	if log := c.kubectl("logs", "-n", "kube-system", "talker"); !strings.Contains(log, "planted-in-pod-env") || !strings.Contains(log, "eyJ") {
		c.t.Errorf("the pod has leaked only %q", log)
	}
	return slices.Concat(planted, regexp.MustCompile(`[A-Za-z0-9+/]{24,64}`).FindAllString(keys, -1), []string{"planted", "PRIVATE KEY", "eyJhbGci", "last-applied"})
}

func (c cluster) support(planted []string) supporttest.Files {
	c.strake("support", "-o", "support.tar.gz")
	archive, err := os.ReadFile(c.Path("support.tar.gz"))
	c.must(err)
	files := supporttest.Read(c.t, bytes.NewReader(archive))
	files.Lack(c.t, planted...)
	c.t.Logf("%d KiB: %q\n%s", len(archive)>>10, slices.Sorted(maps.Keys(files)), files[support.GapsFile])
	return files
}

func (c cluster) showsLogs() {
	const logs = "logs " + diagControl
	for _, name := range []string{"", "kubelet", "etcd", "audit"} {
		if output := c.prints(logs + " " + name + " --lines 3 --since 1h"); strings.Count(output, "\n") != 3 {
			c.t.Errorf("the last three lines of %q are %q", name, output)
		}
		if output := c.prints(logs + " " + name + " --since 2100-01-01"); output != "" {
			c.t.Errorf("the lines of %q from the future are %.300q", name, output)
		}
	}
	c.prints(logs+" kube-apiserver --since 1d", "Serving securely")
	c.refuses(logs+" kubelt", `there is no unit or static pod "kubelt"`)

	follow := c.Command(c.t.Context(), "logs", diagControl, "strake-leak", "--follow", "--lines", "1")
	stdout, err := follow.StdoutPipe()
	c.must(errors.Join(err, follow.Start()))
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	c.on(diagControl, `systemd-run --wait --unit strake-leak sh -c 'printf "\033[2Jfollowed\n"; sleep 1'`)
	for lines.Scan() && !strings.HasSuffix(lines.Text(), "followed") {
		continue
	}
	if line := lines.Text(); !strings.HasSuffix(line, "followed") || strings.Contains(line, "\x1b") {
		c.t.Errorf("following gave %q", line)
	}
	// Killed, it can tell the node nothing.
	c.must(follow.Process.Kill())
	_ = follow.Wait()
	c.eventually(func(ctx context.Context) error {
		_, err := c.Run(ctx, "ssh", diagControl, "--", "! grep -qx journalctl /proc/[0-9]*/comm")
		return err
	})
}
