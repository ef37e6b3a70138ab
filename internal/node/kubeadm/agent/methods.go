// Package agent is the part of strake-node that runs kubeadm. Package kubeadm renders the configurations that it is sent.
//
// Every call that changes something holds one lock, and runs to its end even if the connection is lost. kubeadm inherits
// that lock, so if strake-node is killed the next call still waits for kubeadm.
package agent

import (
	"context"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// Older releases of Strake take the same lock.
	lockPath = "/run/strake-kubeadm.lock"
	// timeout covers the wait for an earlier call, and kubeadm's own waits.
	timeout = 30 * time.Minute
)

// These methods take no lock and change nothing.
var (
	Status  = rpc.Method[rpc.None, Report]{Name: "kubeadm.status", Step: "read kubeadm's status", ReadOnly: true}
	ReadPKI = rpc.Method[rpc.None, PKI]{Name: "kubeadm.read-pki", Step: "read the cluster's keys", ReadOnly: true}
	DryRun  = rpc.Method[DryRunRequest, string]{Name: "kubeadm.dry-run", Step: "ask kubeadm for its objects", ReadOnly: true, Timeout: time.Minute}
)

// These methods hold the lock. kubeadm.Machine describes what each is for.
var (
	AwaitStatus = locked[rpc.None, Report]("await-status", "read kubeadm's status")

	Init              = locked[InitRequest, rpc.None]("init", "kubeadm init")
	MakePKI           = locked[ConfigRequest, PKI]("make-pki", "make the cluster's keys")
	StartControlPlane = locked[StartRequest, rpc.None]("start-control-plane", "kubeadm init")
	FinishInit        = locked[FinishInitRequest, rpc.None]("complete", "kubeadm init")
	Restore           = locked[RestoreRequest, rpc.None]("restore", "kubeadm init from a backup")
	Join              = locked[JoinRequest, rpc.None]("join", "kubeadm join")
	Reset             = locked[ResetRequest, rpc.None]("reset", "kubeadm reset")

	Upload             = locked[UploadRequest, rpc.None]("upload", "upload kubeadm's configuration")
	UpdateKubelet      = locked[KubeletRequest, rpc.None]("update-kubelet", "update the kubelet")
	UpdateControlPlane = locked[ControlPlaneRequest, Swapped]("update-control-plane", "update the control plane")
	SwappedPods        = locked[rpc.None, Swapped]("swapped-pods", "list the control plane's new pods")
	RollBack           = locked[FilesRequest, rpc.None]("roll-back", "put back the control plane's pods")
	RollBackEtcd       = locked[rpc.None, bool]("roll-back-etcd", "put back etcd's pod")
	CommitControlPlane = locked[KeepRequest, rpc.None]("keep-control-plane", "record the control plane's settings")
	SetKeys            = locked[KeysRequest, rpc.None]("set-keys", "give the API server its encryption keys")
	SetEtcdQuota       = locked[QuotaRequest, rpc.None]("set-etcd-quota", "raise etcd's quota")
	Repair             = locked[FilesRequest, rpc.None]("repair", "restart the kubelet")

	RenewControlPlane         = locked[ConfigRequest, rpc.None]("renew-control-plane", "renew certificates")
	IssueKubeletCertificate   = locked[IssueRequest, KubeletIdentity]("issue-kubelet-certificate", "issue a certificate")
	IssueSuperuser            = locked[ConfigRequest, []byte]("issue-superuser", "issue a certificate")
	InstallKubeletCertificate = locked[KubeletIdentity, rpc.None]("install-kubelet-certificate", "renew the kubelet's certificate")
)

func locked[Request, Response any](name, step string) rpc.Method[Request, Response] {
	return rpc.Method[Request, Response]{Name: "kubeadm." + name, Step: step, Lock: lockPath, Timeout: timeout}
}

// Handlers serve this package's methods.
func Handlers(systemd system.Systemd) []rpc.Handler {
	h := handlers{systemd}
	return []rpc.Handler{
		answer(Status, h.readStatus),
		answer(ReadPKI, func(context.Context, rpc.None) (PKI, error) { return readPKI() }),
		answer(DryRun, dryRun),
		answer(AwaitStatus, h.awaitStatus),
		rpc.Do(Init, h.initCluster),
		answer(MakePKI, h.makePKI),
		rpc.Do(StartControlPlane, h.startControlPlane),
		rpc.Do(FinishInit, h.completeControlPlane),
		Restore.Handle(func(ctx context.Context, call *rpc.Call, r RestoreRequest) (rpc.None, error) {
			return rpc.None{}, h.restore(ctx, r, call.Stream)
		}),
		rpc.Do(Join, h.join),
		rpc.Do(Reset, h.reset),
		rpc.Do(Upload, h.upload),
		rpc.Do(UpdateKubelet, h.updateKubelet),
		answer(UpdateControlPlane, h.updateControlPlane),
		answer(SwappedPods, h.swappedPods),
		rpc.Do(RollBack, h.rollBack),
		answer(RollBackEtcd, h.rollBackEtcd),
		rpc.Do(CommitControlPlane, h.keepControlPlane),
		rpc.Do(SetKeys, h.setKeys),
		rpc.Do(SetEtcdQuota, h.setEtcdQuota),
		rpc.Do(Repair, h.repair),
		rpc.Do(RenewControlPlane, h.renewControlPlane),
		answer(IssueKubeletCertificate, h.issueKubeletCertificate),
		answer(IssueSuperuser, h.issueSuperuser),
		rpc.Do(InstallKubeletCertificate, h.installKubeletCertificate),
	}
}

// answer is rpc.Do for a handler that has a response.
func answer[Request, Response any](m rpc.Method[Request, Response], serve func(context.Context, Request) (Response, error)) rpc.Handler {
	return m.Handle(func(ctx context.Context, _ *rpc.Call, request Request) (Response, error) { return serve(ctx, request) })
}
