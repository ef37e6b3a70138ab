package node

import (
	"context"
	"errors"
	"net"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/backup"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/probe"
	"github.com/strake-k8s/strake/internal/node/program"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/stage"
)

// OverSSH returns the machine at the other end of a connection.
func OverSSH(conn *remote.Conn) Node { return sshNode{conn, program.Caller{Runner: conn}} }

type sshNode struct {
	conn  *remote.Conn
	agent program.Caller
}

func (n sshNode) AwaitBoot(ctx context.Context, step *engine.Step) error {
	return host.AwaitBoot(ctx, step, n.agent)
}

func (n sshNode) Observe(ctx context.Context, node config.Node, attached map[string]string) (*host.Facts, kubeadm.Status, error) {
	facts, err := host.Observe(ctx, n.agent, kubeadm.Section(), stage.Section(), backup.Section(), disk.Section(node, attached))
	if err != nil {
		return nil, kubeadm.Status{}, err
	}
	status, err := kubeadm.TakeStatus(facts)
	return facts, status, err
}

func (n sshNode) Claim(ctx context.Context, owner host.Owner) error {
	return host.Claim(ctx, n.agent, owner)
}

func (n sshNode) Apply(ctx context.Context, step *engine.Step, item host.Item) error {
	return item.Change.Apply(ctx, step, n.agent)
}

func (n sshNode) Clean(ctx context.Context, step *engine.Step) error {
	if err := disk.Clean(ctx, n.agent); err != nil {
		return err
	}
	return host.Clean(ctx, step, n.agent)
}

func (n sshNode) CheckRuntime(ctx context.Context, spec host.Spec, facts *host.Facts) error {
	return host.CheckRuntime(ctx, n.agent, spec, facts)
}

func (n sshNode) AwaitRuntime(ctx context.Context) error { return host.AwaitRuntime(ctx, n.agent) }

func (n sshNode) Kubeadm(settings *kubeadm.Settings, node kubeadm.Node) Kubeadm {
	return kubeadm.Machine{Settings: settings, Node: node, Caller: n.agent, Bin: stage.Dir(settings.Version())}
}

func (n sshNode) ReadPKI(ctx context.Context) (kubeadm.PKI, error) {
	return kubeadm.ReadPKI(ctx, n.agent)
}

func (n sshNode) Probe(ctx context.Context, from probe.Node, peer Node, to probe.Node, options probe.Options) error {
	other, ok := peer.(sshNode)
	if !ok {
		return errors.New("a probe needs SSH to both nodes")
	}
	from.Caller, to.Caller = n.agent, other.agent
	return probe.Between(ctx, from, to, options)
}

func (n sshNode) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return n.conn.Dial(ctx, network, address)
}
