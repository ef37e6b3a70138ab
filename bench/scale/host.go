package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/strake-k8s/strake/internal/kube"
	diskagent "github.com/strake-k8s/strake/internal/node/disk/agent"
	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
	kubeadmagent "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	probeagent "github.com/strake-k8s/strake/internal/node/probe/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/node/system"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// host stands in for one machine. It answers strake-node's methods, runs nothing, and keeps what they would leave.
// Its image came with strake-node and the bundle, so neither is sent.
type host struct {
	fleet       *fleet
	id, address string
	userData    []byte

	mu                 sync.Mutex
	key                []byte
	owner              hostagent.Owner
	installed          []string
	parts              map[string]hostagent.Record
	staged, hasRuntime bool
	// began says how the node came into its cluster, and joined has its settings once it has.
	began  *string
	joined kubeadmagent.Record
}

// run answers one command.
func (h *host) run(ctx context.Context, script string, in io.Reader, out io.Writer) error {
	switch {
	case strings.Contains(script, system.Program):
		return h.server().Serve(ctx, in, out)
	case strings.Contains(script, "ssh-keyscan"):
		key, err := io.ReadAll(in)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.key = key
		return err
	}
	return errors.New("the stand-in does not know this script")
}

func (h *host) server() rpc.Server {
	return rpc.Server{
		hostagent.Observe.Handle(h.observe),
		change(h, hostagent.AwaitBoot, nil),
		change(h, hostagent.Claim, func(owner hostagent.Owner) { h.owner = owner }),
		change(h, hostagent.BeginPart, nil),
		change(h, hostagent.ApplyPart, func(p hostagent.Application) { h.parts[p.Activation.Key] = p.Record }),
		change(h, hostagent.AwaitPart, nil),
		change(h, hostagent.CheckStartable, nil),
		answer(h, hostagent.InstallPackages, func(i hostagent.Installation) hostagent.Attempt {
			h.installed = append(h.installed, i.Packages...)
			return hostagent.Attempt{Updated: true}
		}),

		answer(h, diskagent.Survey, func(map[string]diskagent.Query) diskagent.Inventory { return diskagent.Inventory{} }),

		answer(h, stageagent.Survey, h.survey),
		answer(h, stageagent.CheckRuntime, func(stageagent.CheckRuntimeRequest) stageagent.Present {
			h.hasRuntime = true
			return stageagent.Present{Arch: arch, Names: h.fleet.components()}
		}),
		answer(h, stageagent.Begin, func(stageagent.BeginRequest) stageagent.Present {
			return stageagent.Present{Arch: arch, Names: append(bundle.Binaries(), h.fleet.profile.Refs(true)...)}
		}),
		change(h, stageagent.Finish, func(stageagent.FinishRequest) { h.staged = true }),

		answer(h, kubeadmagent.Status, h.status),
		answer(h, kubeadmagent.AwaitStatus, h.status),
		answer(h, kubeadmagent.DryRun, dryRun),
		answer(h, kubeadmagent.ReadPKI, func(rpc.None) kubeadmagent.PKI { return pki() }),
		answer(h, kubeadmagent.MakePKI, func(kubeadmagent.ConfigRequest) kubeadmagent.PKI {
			h.begin(kubeadmagent.BeganInit)
			return pki()
		}),
		change(h, kubeadmagent.StartControlPlane, func(kubeadmagent.StartRequest) { h.begin(kubeadmagent.BeganJoin) }),
		change(h, kubeadmagent.FinishInit, func(r kubeadmagent.FinishInitRequest) { h.join(r.Record) }),
		change(h, kubeadmagent.Join, func(r kubeadmagent.JoinRequest) { h.join(r.Record) }),

		probeagent.Exchange.Handle(answerProbe),
	}
}

// answer serves a method under the host's mutex, which takes the place of the method's lock file.
func answer[Request, Response any](h *host, method rpc.Method[Request, Response], serve func(Request) Response) rpc.Handler {
	method.Lock = ""
	return method.Handle(func(_ context.Context, _ *rpc.Call, request Request) (Response, error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		return serve(request), nil
	})
}

// change is answer for a method with no response. effect is nil for one that leaves nothing which a plan reads.
func change[Request any](h *host, method rpc.Method[Request, rpc.None], effect func(Request)) rpc.Handler {
	return answer(h, method, func(request Request) rpc.None {
		if effect != nil {
			effect(request)
		}
		return rpc.None{}
	})
}

func (h *host) begin(how string) {
	if h.began == nil {
		h.began = &how
	}
}

func (h *host) join(record kubeadmagent.Record) {
	h.begin(kubeadmagent.BeganJoin)
	h.joined = record
	h.fleet.api.register(h.owner.Node, h.address, record.ControlPlane != "")
}

// dryRun prints the one object that the API begins with. A real kubeadm has some thirty, whatever the number of nodes.
func dryRun(kubeadmagent.DryRunRequest) string {
	binding, _ := kube.Rights(nil, false)[0].MarshalJSON()
	return "\n[dryrun] Would perform action CREATE \n[dryrun] Attached object:\n" + string(binding)
}

func pki() kubeadmagent.PKI {
	files := kubeadmagent.PKI{}
	for name := range strings.FieldsSeq("ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key") {
		files[name] = []byte("key")
	}
	return files
}
