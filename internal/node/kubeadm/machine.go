package kubeadm

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/remote"
)

//go:embed scripts/prelude.sh
var preludeScript string

// scriptTimeout covers the wait for an earlier run, and kubeadm's own waits.
const scriptTimeout = 30 * time.Minute

// Machine runs kubeadm on one node. Each method is one script, which runs to its end even if Strake does not.
type Machine struct {
	*Settings
	Node   Node
	Runner remote.Runner
	// Bin is the folder on the node that has the binaries of the file's version.
	Bin string
}

// script collects the lines of a shell script.
type script struct{ strings.Builder }

func (s *script) line(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

// put writes a file. path is the script's own text, and may name its variables; content stays text.
func (s *script) put(path, mode, content string) {
	s.line(`printf %%s %s | put %s %s`, remote.Quote(content), path, mode)
}

// checked writes a configuration into $work, and has kubeadm check it.
func (s *script) checked(name, config string) {
	s.put("$work/"+name, "600", config)
	s.line("kubeadm config validate --config $work/%s", name)
}

func (m Machine) run(ctx context.Context, step string, body *script, stdin io.Reader) ([]byte, error) {
	text := "bin=" + remote.Quote(m.Bin) + "\n" + preludeScript + body.String()
	return m.Runner.Run(ctx, remote.Command{Step: step, Script: text, Stdin: stdin, Timeout: scriptTimeout})
}

func (m Machine) do(ctx context.Context, step string, body *script) error {
	_, err := m.run(ctx, step, body, nil)
	return err
}

// Status reads the node's status, once any kubeadm that an earlier run left behind has ended.
func (m Machine) Status(ctx context.Context) (Status, error) {
	var s script
	s.line("%s", Section().Script)
	output, err := m.run(ctx, "read kubeadm's status", &s, nil)
	return ParseStatus(string(output)), err
}

// configured begins a script with this control plane's configuration, at $work/config.yaml.
func (m Machine) configured() *script {
	var s script
	m.putPatches(&s)
	s.checked("config.yaml", m.InitConfig(m.Node))
	return &s
}

func (m Machine) putOIDCCA(s *script) {
	if path, pem := m.oidcCA(); path != "" {
		s.put(path, "644", pem)
	}
}

func (m Machine) recordKubelet(s *script, founder bool) {
	s.line("remember_kubelet")
	s.put("$own/kubelet.json", "600", m.Kubelet(m.Node, founder).String())
}

func (m Machine) recordControlPlane(s *script) {
	s.line("remember_pods")
	s.put("$own/controlplane.json", "600", m.ControlPlane().String())
}
