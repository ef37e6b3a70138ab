package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// The repository is a flat one, and holds only the files that apt has asked for, each named by its checksum.
const (
	indexFile = RepositoryDir + "/Packages"
	// indexedMark holds the checksum of the index that apt has read.
	indexedMark = RepositoryDir + "/indexed"
	sourceList  = RepositoryDir + "/sources.list"
	listsDir    = RepositoryDir + "/lists"
	emptyDir    = RepositoryDir + "/none"
)

// AptOptions make apt-get see our repository alone, and leave the host's sources, lists and caches as they are.
func AptOptions() []string {
	return []string{
		"-o", "Dir::Etc::SourceList=" + sourceList,
		"-o", "Dir::Etc::SourceParts=" + emptyDir,
		"-o", "Dir::State::Lists=" + listsDir,
		"-o", "Dir::Cache::pkgcache=",
		"-o", "Dir::Cache::srcpkgcache=",
		"-o", "Acquire::Languages=none",
		// apt refuses to run if the host prefers a release that no source has.
		"-o", "APT::Default-Release=",
		"-o", "APT::Install-Recommends=false",
		// Behind an air gap, a package that apt removes to resolve a conflict cannot be had again.
		"-o", "APT::Get::Remove=false",
	}
}

func inRepository(ctx context.Context, work func(context.Context) error) error {
	if err := makeDirs(filepath.Dir(RepositoryDir), RepositoryDir, listsDir, listsDir+"/partial", emptyDir); err != nil {
		return err
	}
	ctx, unlock, err := system.Lock(ctx, RepositoryDir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := removePartials(RepositoryDir); err != nil {
		return err
	}
	return work(ctx)
}

func addToRepository(ctx context.Context, file File, stream io.Reader) error {
	return receiver{stream: stream}.receive(ctx, RepositoryDir, file, func(partial, _ string) error {
		if err := os.Chmod(partial, 0o644); err != nil {
			return err
		}
		return os.Rename(partial, filepath.Join(RepositoryDir, file.Name))
	})
}

// PackagesRequest adds the files that follow it to the repository.
type PackagesRequest struct{ Files []File }

func addPackages(ctx context.Context, r PackagesRequest, stream io.Reader) error {
	return inRepository(ctx, func(ctx context.Context) error {
		for _, file := range r.Files {
			if err := addToRepository(ctx, file, stream); err != nil {
				return err
			}
		}
		return nil
	})
}

// AptRequest asks which files the repository lacks for installing packages.
type AptRequest struct {
	Packages []string
	// IndexSHA256 and IndexSize are those of the archive's index, which follows the request if WithIndex is set.
	IndexSHA256 string
	IndexSize   int64
	WithIndex   bool
}

// AptAnswer has the checksums of the missing files, unless the node needs the index first.
type AptAnswer struct {
	NeedsIndex bool
	Missing    []string
}

func askApt(ctx context.Context, call *rpc.Call, r AptRequest) (answer AptAnswer, err error) {
	err = inRepository(ctx, func(ctx context.Context) (err error) {
		if readText(indexedMark) != r.IndexSHA256 {
			if answer.NeedsIndex = !r.WithIndex; answer.NeedsIndex {
				return nil
			}
			if err := reindex(ctx, File{Name: filepath.Base(indexFile), SHA256: r.IndexSHA256, Size: r.IndexSize}, call.Stream); err != nil {
				return err
			}
		}
		answer.Missing, err = missingFiles(ctx, r.Packages)
		return err
	})
	return answer, err
}

func reindex(ctx context.Context, index File, stream io.Reader) error {
	if err := system.Remove(indexedMark); err != nil {
		return err
	}
	if err := addToRepository(ctx, index, stream); err != nil {
		return err
	}
	// The files were checked against the archive on their way here.
	if err := errors.Join(removeUnlisted(), writeRecord(sourceList, "deb [trusted=yes] file:"+RepositoryDir+" ./")); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(listsDir), makeDirs(listsDir, listsDir+"/partial")); err != nil {
		return err
	}
	if _, err := system.Run(ctx, "apt-get", append(AptOptions(), "-qq", "-o", "APT::Update::Error-Mode=any", "update")...); err != nil {
		return err
	}
	return writeRecord(indexedMark, index.SHA256)
}

// removeUnlisted removes the packages of an earlier archive that the index does not have.
func removeUnlisted() error {
	index, err := system.ReadOptional(indexFile)
	if err != nil {
		return err
	}
	for _, name := range visible(RepositoryDir) {
		if strings.HasSuffix(name, ".deb") && !strings.Contains(index+"\n", "\nFilename: ./"+name+"\n") {
			err = errors.Join(err, os.Remove(filepath.Join(RepositoryDir, name)))
		}
	}
	return err
}

// missingFiles returns the checksums of the files that apt needs and the repository does not have yet.
func missingFiles(ctx context.Context, packages []string) ([]string, error) {
	plan, err := aptPlan(ctx, packages)
	if err != nil {
		return nil, fmt.Errorf("apt-get: %w%s\nthe archive in bundle.path cannot supply %s: "+
			"make it again from this file with `strake bundle create -o FILE`", err, system.Tail(plan), strings.Join(packages, " "))
	}
	var missing []string
	for _, match := range regexp.MustCompile(`(?m)^'file:\S*/([0-9a-f]{64})\.deb' `).FindAllStringSubmatch(plan, -1) {
		if !system.Exists(filepath.Join(RepositoryDir, match[1]+".deb")) {
			missing = append(missing, match[1])
		}
	}
	return missing, nil
}

// aptPlan returns what apt prints of the files that it would fetch. While an install is under way, or after one was cut
// off, apt will not plan another. Then the answer is what repairs that one, and all that the packages could need.
func aptPlan(ctx context.Context, packages []string) (string, error) {
	uris := func(args ...string) (string, error) {
		out, err := system.Command(ctx, "apt-get", slices.Concat([]string{"-q", "--yes", "--print-uris"}, AptOptions(), args)...).CombinedOutput()
		return string(out), err
	}
	install := append([]string{"install", "--"}, packages...)
	plan, err := uris(install...)
	if err == nil || !strings.Contains(plan, "--fix-broken") {
		return plan, err
	}
	// If apt cannot plan the repair, the install says why.
	repair, _ := uris("--fix-broken", "install")
	plan, err = uris(append([]string{"-o", "Dir::State::status=/dev/null"}, install...)...)
	return repair + plan, err
}
