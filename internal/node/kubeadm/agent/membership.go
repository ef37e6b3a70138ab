package agent

import (
	"context"
	"fmt"
	"io"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	etcdDir  = "/var/lib/etcd"
	etcdData = etcdDir + "/member"
)

// ConfigRequest runs kubeadm on a control plane, with a configuration that kubeadm validates first.
type ConfigRequest struct {
	Setup
	// Config is for `kubeadm init` and its phases.
	Config string
	// Join is validated too if it is given, so that a mistake in it shows before any node needs it.
	Join JoinConfig
}

// JoinConfig is the configuration for `kubeadm join`, with the kubeconfig that it expects at DiscoveryPath.
type JoinConfig struct{ Config, Discovery string }

// configured is inSession with a configuration at configPath.
func (h handlers) configured(ctx context.Context, r ConfigRequest, work func(*session) error) error {
	return h.inSession(r.Setup, func(s *session) error {
		if err := s.validate(ctx, configPath, r.Config); err != nil {
			return err
		}
		if r.Join != (JoinConfig{}) {
			if err := s.validateJoin(ctx, r.Join); err != nil {
				return err
			}
		}
		return work(s)
	})
}

func (s *session) validateJoin(ctx context.Context, join JoinConfig) error {
	if err := writeWork(DiscoveryPath, join.Discovery); err != nil {
		return err
	}
	return s.validate(ctx, joinPath, join.Config)
}

// beginControlPlane marks the node as Strake's to reset. A reset deletes etcd's data, so there must be none yet.
func beginControlPlane(how string) error {
	if exists(etcdData) {
		return fmt.Errorf("%s holds the data of another etcd: move it away", etcdData)
	}
	return begin(how)
}

func begin(how string) error { return system.WriteFile(beganMark, []byte(how), 0o600) }

// init runs the phases that config does not skip.
func (s *session) init(ctx context.Context, config string, files ServerFiles) error {
	if err := writeWork(configPath, config); err != nil {
		return err
	}
	if err := files.write(); err != nil {
		return err
	}
	if err := s.linkBinaries(); err != nil {
		return err
	}
	return s.kubeadm(ctx, "init", "--config", configPath, "--skip-token-print")
}

// Completion takes a control plane through the rest of `kubeadm init`, in two runs.
type Completion struct {
	// UntilAPI and AfterAPI are the configurations of the phases up to the wait for the API server, and of those after it.
	UntilAPI, AfterAPI string
	Files              ServerFiles
	Record             Record
}

// complete restarts the kubelet as soon as the API is up. Its requests have been refused since it started, so it would
// wait up to seven seconds to register its Node, and a minute to show its pods.
func (s *session) complete(ctx context.Context, c Completion) error {
	if err := s.init(ctx, c.UntilAPI, c.Files); err != nil {
		return err
	}
	if err := s.restartKubelet(ctx); err != nil {
		return err
	}
	return s.finishInit(ctx, c.AfterAPI, c.Files, c.Record)
}

// finishInit makes the last run of `kubeadm init`, and records its success.
func (s *session) finishInit(ctx context.Context, config string, files ServerFiles, record Record) error {
	if err := s.init(ctx, config, files); err != nil {
		return err
	}
	if err := finalizeKubelet(); err != nil {
		return err
	}
	return record.finish()
}

// InitRequest makes a new cluster with one control plane.
type InitRequest struct {
	ConfigRequest
	Completion
}

func (h handlers) initCluster(ctx context.Context, r InitRequest) error {
	return h.configured(ctx, r.ConfigRequest, func(s *session) error {
		if err := beginControlPlane(BeganInit); err != nil {
			return err
		}
		return s.complete(ctx, r.Completion)
	})
}

func (h handlers) makePKI(ctx context.Context, r ConfigRequest) (pki PKI, err error) {
	err = h.configured(ctx, r, func(s *session) (err error) {
		if err := beginControlPlane(BeganInit); err != nil {
			return err
		}
		if err := s.kubeadm(ctx, "init", "phase", "certs", "all", "--config", configPath); err != nil {
			return err
		}
		pki, err = readPKI()
		return err
	})
	return pki, err
}

// StartRequest starts the pods of one of the control planes of a new cluster.
type StartRequest struct {
	Setup
	Config string
	Files  ServerFiles
	// First marks the control plane that made the keys. The others get them in PKI.
	First bool
	PKI   PKI
}

func (h handlers) startControlPlane(ctx context.Context, r StartRequest) error {
	return h.inSession(r.Setup, func(s *session) error {
		if !r.First {
			if err := beginControlPlane(BeganJoin); err != nil {
				return err
			}
			if err := r.PKI.write(); err != nil {
				return err
			}
		}
		return s.init(ctx, r.Config, r.Files)
	})
}

// FinishInitRequest follows a StartRequest.
type FinishInitRequest struct {
	Setup
	Completion
}

func (h handlers) completeControlPlane(ctx context.Context, r FinishInitRequest) error {
	return h.inSession(r.Setup, func(s *session) error { return s.complete(ctx, r.Completion) })
}

// RestoreRequest makes a cluster from a backup. A gzipped tar of etcd's data folder follows it.
type RestoreRequest struct {
	ConfigRequest
	PKI    PKI
	Files  ServerFiles
	Record Record
}

func (h handlers) restore(ctx context.Context, r RestoreRequest, data io.Reader) error {
	return h.configured(ctx, r.ConfigRequest, func(s *session) error {
		if err := beginControlPlane(BeganInit); err != nil {
			return err
		}
		if err := unpackEtcdData(data); err != nil {
			return fmt.Errorf("unpack etcd's data into %s: %w", etcdDir, err)
		}
		if err := r.PKI.write(); err != nil {
			return err
		}
		return s.finishInit(ctx, r.Config, r.Files, r.Record)
	})
}

// JoinRequest adds a node to a running cluster.
type JoinRequest struct {
	Setup
	JoinConfig
	Identity KubeletIdentity
	Record   Record
	// Only a control plane gets PKI and Files.
	ControlPlane bool
	PKI          PKI
	Files        ServerFiles
}

func (h handlers) join(ctx context.Context, r JoinRequest) error {
	return h.inSession(r.Setup, func(s *session) error {
		if err := s.validateJoin(ctx, r.JoinConfig); err != nil {
			return err
		}
		if err := r.begin(); err != nil {
			return err
		}
		if err := r.Identity.write(); err != nil {
			return err
		}
		if err := s.linkBinaries(); err != nil {
			return err
		}
		if err := s.kubeadm(ctx, "join", "--config", joinPath); err != nil {
			return err
		}
		return r.Record.finish()
	})
}

func (r JoinRequest) begin() error {
	if !r.ControlPlane {
		return begin(BeganJoin)
	}
	if err := beginControlPlane(BeganJoin); err != nil {
		return err
	}
	if err := r.PKI.write(); err != nil {
		return err
	}
	return r.Files.write()
}
