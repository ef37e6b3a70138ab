// Package agent is the part of strake-node that puts a bundle on a node.
//
// Running clusters have its files, so their paths and formats stay. A version's folder holds its binaries. Beside each,
// .NAME records its source, checksum and stamp; .images lists the images that were pinned for it; and .staged says that
// the last staging ran to its end. A folder of the runtime holds one component's programs, with their checksums in .sums
// and their stamps in .stamps.
package agent

import (
	"context"
	"io"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// VersionsDir has a folder for each version of Kubernetes.
	VersionsDir = "/opt/strake/kubernetes"
	// RepositoryDir is the apt repository that an archive's packages are put in.
	RepositoryDir = "/opt/strake/packages"
	runtimesDir   = "/opt/strake/runtime"

	// transferTimeout is generous because many nodes may share one slow link. SSH's keep-alives find a dead one.
	transferTimeout = 2 * time.Hour
)

// Survey reads what is staged. It hashes nothing, and needs no containerd.
var Survey = rpc.Method[SurveyRequest, Inventory]{Name: "stage.survey", Step: "read what is staged", ReadOnly: true}

// These methods stage one version of Kubernetes: Begin, then those that bring what is missing, then Finish.
// They take no lock, which a transfer whose connection has died silently would keep from the next apply. Instead each
// writes under a temporary name of its own.
var (
	Begin           = rpc.Method[BeginRequest, Present]{Name: "stage.begin", Step: "look for the bundle"}
	InstallBinaries = rpc.Method[BinariesRequest, rpc.None]{Name: "stage.install-binaries", Timeout: transferTimeout}
	ImportImages    = rpc.Method[ImportRequest, rpc.None]{Name: "stage.import-images", Timeout: transferTimeout}
	PullImages      = rpc.Method[PullRequest, rpc.None]{Name: "stage.pull-images", Step: "pull images", Timeout: transferTimeout}
	Finish          = rpc.Method[FinishRequest, rpc.None]{Name: "stage.finish", Step: "pin the images"}
)

// These methods load the user's own images.
var (
	FindBlobs  = rpc.Method[BlobsRequest, Present]{Name: "stage.find-blobs", Step: "look for the images' layers"}
	LoadImages = rpc.Method[ImportRequest, rpc.None]{Name: "stage.load-images", Step: "load the images", Timeout: transferTimeout}
)

// These methods stage the programs of the container runtime.
var (
	CheckRuntime   = rpc.Method[CheckRuntimeRequest, Present]{Name: "stage.check-runtime", Step: "look for the runtime"}
	InstallRuntime = rpc.Method[RuntimeRequest, rpc.None]{Name: "stage.install-runtime", Timeout: transferTimeout}
)

// These methods fill the apt repository. Each locks its folder, since several parts of a host may install packages at once.
var (
	AskApt      = rpc.Method[AptRequest, AptAnswer]{Name: "stage.ask-apt", Step: "ask apt what it lacks", Timeout: transferTimeout}
	AddPackages = rpc.Method[PackagesRequest, rpc.None]{Name: "stage.add-packages", Timeout: transferTimeout}
)

// Present is what a node has intact.
type Present struct {
	// Arch is the node's, as Go names it.
	Arch  string
	Names []string
}

// Handlers serve this package's methods.
func Handlers(systemd system.Systemd) []rpc.Handler {
	return []rpc.Handler{
		Survey.Handle(survey),
		Begin.Handle(begin),
		streamed(InstallBinaries, installBinaries),
		streamed(ImportImages, importImages),
		rpc.Do(PullImages, pullImages),
		rpc.Do(Finish, finish),
		FindBlobs.Handle(findBlobs),
		streamed(LoadImages, loadImages),
		CheckRuntime.Handle(checkRuntime),
		streamed(InstallRuntime, func(ctx context.Context, r RuntimeRequest, stream io.Reader) error {
			return installRuntime(ctx, systemd, r, stream)
		}),
		AskApt.Handle(askApt),
		streamed(AddPackages, addPackages),
	}
}

// streamed is rpc.Do for a handler that reads the call's stream.
func streamed[Request any](m rpc.Method[Request, rpc.None], serve func(context.Context, Request, io.Reader) error) rpc.Handler {
	return m.Handle(func(ctx context.Context, call *rpc.Call, request Request) (rpc.None, error) {
		return rpc.None{}, serve(ctx, request, call.Stream)
	})
}
