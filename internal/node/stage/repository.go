package stage

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

const repositoryDir = "/opt/strake/packages"

//go:embed repository.sh
var repositoryScript string

// Repository serves a host's packages from the archive in bundle.path. It sends only the files that apt asks for.
func Repository(store *bundle.Store) host.Repository {
	return func(ctx context.Context, step *engine.Step, run remote.Runner, f *host.Facts, packages []string) ([]string, error) {
		r, err := store.Packages(ctx, f.System+"-"+f.Release, f.Arch, notes(step))
		if err != nil {
			return nil, err
		}
		script := fmt.Sprintf("repository=%s index=%s options=(%s)\n", repositoryDir, r.Index.SHA256, remote.Quote(aptOptions()...)) +
			receiveScript + repositoryScript
		ask := remote.Call("lacking", packages...)

		const stale = "stale"
		out, err := run.Run(ctx, remote.Command{
			Step:   "ask apt what it lacks",
			Script: script + "indexed || { echo " + stale + "; exit; }\n" + ask,
		})
		if err == nil && strings.TrimSpace(string(out)) == stale {
			out, err = shipment{
				step:   "send the index of packages",
				script: script + remote.Call("reindex", strconv.FormatInt(r.Index.Size, 10)) + ask,
				blobs:  []bundle.Blob{r.Index},
			}.send(ctx, step, run, store)
		}
		if err != nil {
			return nil, err
		}

		lacking := strings.Fields(string(out))
		debs := shipment{step: "send packages", script: script}
		for _, deb := range r.Debs {
			if slices.Contains(lacking, deb.SHA256) {
				debs.blobs = append(debs.blobs, deb)
				debs.script += remote.Call("accept", deb.SHA256+".deb", deb.SHA256, strconv.FormatInt(deb.Size, 10))
			}
		}
		if len(debs.blobs) > 0 {
			if _, err := debs.send(ctx, step, run, store); err != nil {
				return nil, err
			}
		}
		return aptOptions(), nil
	}
}

// aptOptions make apt-get see our repository alone, and leave the host's sources, lists and caches as they are.
func aptOptions() []string {
	return []string{
		"-o", "Dir::Etc::SourceList=" + repositoryDir + "/sources.list",
		"-o", "Dir::Etc::SourceParts=" + repositoryDir + "/none",
		"-o", "Dir::State::Lists=" + repositoryDir + "/lists",
		"-o", "Dir::Cache::pkgcache=",
		"-o", "Dir::Cache::srcpkgcache=",
		"-o", "Acquire::Languages=none",
		// apt refuses to run if the host prefers a release that no source has.
		"-o", "APT::Default-Release=",
		"-o", "APT::Install-Recommends=false",
		// Behind an air gap, a package that apt removes to settle a conflict cannot be had again.
		"-o", "APT::Get::Remove=false",
	}
}
