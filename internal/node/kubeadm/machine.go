package kubeadm

import (
	"context"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Machine runs kubeadm on one node. Each method is one call to strake-node, which runs to its end even if Strake does not.
type Machine struct {
	*Settings
	Node   Node
	Caller rpc.Caller
	// Bin is the folder on the node that has the binaries of the file's version.
	Bin string
}

func do[Request any](ctx context.Context, m Machine, method rpc.Method[Request, rpc.None], request Request, options ...rpc.Option) error {
	_, err := method.Call(ctx, m.Caller, request, options...)
	return err
}

// Status reads the node's status, once any kubeadm that an earlier run left behind has ended.
func (m Machine) Status(ctx context.Context) (Status, error) {
	report, err := agent.AwaitStatus.Call(ctx, m.Caller, rpc.None{})
	return statusOf(report), err
}

func (m Machine) setup() agent.Setup { return agent.Setup{Bin: m.Bin, Patches: m.patches()} }

// configured returns a request with this control plane's configuration.
func (m Machine) configured() agent.ConfigRequest {
	return agent.ConfigRequest{Setup: m.setup(), Config: m.InitConfig(m.Node)}
}

// configuredWithJoin has kubeadm check the join configuration too, so that a mistake in it shows before a node needs it.
func (m Machine) configuredWithJoin() agent.ConfigRequest {
	request := m.configured()
	request.Join = agent.JoinConfig{Config: m.JoinConfig(m.Node), Discovery: discoveryConfig(nil, kube.Identity{})}
	return request
}

func (m Machine) serverFiles() agent.ServerFiles {
	files := agent.ServerFiles{Public: map[string]string{}}
	if path, content := m.oidcCA(); path != "" {
		files.Public[path] = content
	}
	if path, content := m.auditPolicy(); m.Audits {
		files.Public[path] = content
	}
	if m.Encrypts {
		files.FirstKeys = m.Node.FirstKeys.Config()
	}
	return files
}

// record returns the settings that the node keeps once it has joined.
func (m Machine) record(first bool) agent.Record {
	record := agent.Record{Kubelet: m.Kubelet(m.Node, first).String()}
	if m.Node.ControlPlane {
		record.ControlPlane = m.ControlPlaneOf(m.Node).String()
	}
	return record
}
