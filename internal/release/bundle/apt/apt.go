// Package apt downloads the packages of any Debian or Ubuntu release with this computer's apt-get. It needs no root,
// and neither reads nor changes the computer's own apt configuration.
package apt

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/release/bundle/tool"
)

const install = "run this on Debian or Ubuntu"

// Deb is the path of a package's file.
type Deb string

// Download fetches each set of packages, and all that it depends on, as for a system that has nothing. dir is a new
// folder for apt's state and the files, which are returned in the order of their names.
func Download(ctx context.Context, dir, sources, arch string, sets ...[]string) ([]Deb, error) {
	archives := filepath.Join(dir, "var/cache/apt/archives")
	for _, name := range []string{"etc/apt/preferences.d", "etc/apt/sources.list.d", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o755); err != nil {
			return nil, err
		}
	}
	config, status := filepath.Join(dir, "apt.conf"), filepath.Join(dir, "status")
	err := errors.Join(
		// apt reads this before its own files, whose hooks would act on this computer.
		os.WriteFile(config, []byte(`Dir::Etc::Parts "/dev/null"; Dir::Etc::Main "/dev/null";`+"\n"), 0o644),
		os.WriteFile(filepath.Join(dir, "etc/apt/sources.list"), []byte(sources), 0o644),
		os.WriteFile(status, nil, 0o644))
	if err != nil {
		return nil, err
	}
	aptGet := tool.Tool{Name: "apt-get", Install: install, Env: []string{"APT_CONFIG=" + config}}
	options := []string{"-qq"}
	for _, option := range []string{
		"Dir=" + dir, "Dir::State::status=" + status, "APT::Architecture=" + arch, "APT::Architectures=" + arch,
		"Acquire::Languages=none", "Acquire::Retries=3", "APT::Update::Error-Mode=any", "APT::Install-Recommends=false",
		// Package names must not be read as patterns, and this computer's phased updates do not apply to nodes.
		"APT::Cmd::Pattern-Only=true", "APT::Get::Always-Include-Phased-Updates=true", "Debug::NoLocking=true",
	} {
		options = append(options, "-o", option)
	}
	if _, err := aptGet.Run(ctx, append(options, "update")...); err != nil {
		return nil, err
	}
	for _, set := range sets {
		if _, err := aptGet.Run(ctx, slices.Concat(options, []string{"install", "--download-only", "--"}, set)...); err != nil {
			return nil, err
		}
	}
	entries, err := os.ReadDir(archives)
	var debs []Deb
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".deb") {
			debs = append(debs, Deb(filepath.Join(archives, entry.Name())))
		}
	}
	return debs, err
}

// Name returns the package's name.
func (d Deb) Name() string {
	name, _, _ := strings.Cut(filepath.Base(string(d)), "_")
	return name
}

// Control returns the value of one field, or with none the package's whole control paragraph.
func (d Deb) Control(ctx context.Context, field ...string) (string, error) {
	out, err := tool.Tool{Name: "dpkg-deb", Install: install}.Run(ctx, append([]string{"--field", string(d)}, field...)...)
	return strings.TrimSpace(string(out)), err
}

// Extract unpacks the package's files under root. It runs none of its scripts.
func (d Deb) Extract(ctx context.Context, root string) error {
	_, err := tool.Tool{Name: "dpkg-deb", Install: install}.Run(ctx, "--extract", string(d), root)
	return err
}
