package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/strake-k8s/strake/internal/node/stage/ctr"
	"github.com/strake-k8s/strake/internal/node/system"
)

// The program and its configuration are both links into /opt/strake, which tells them from a host's own.
const (
	crictl           = "crictl"
	crictlLink       = "/usr/local/bin/crictl"
	crictlConfigLink = "/etc/crictl.yaml"
	crictlConfig     = "/opt/strake/crictl.yaml"
)

func (r Release) unpackCrictl(release string) error {
	scratch, err := os.MkdirTemp(r.dir(), partialPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	sums, err := extract(release, scratch, func(name string) bool { return name == crictl })
	if err == nil && len(sums) == 0 {
		err = errors.New("its archive lacks the program")
	}
	if err != nil {
		return fmt.Errorf("could not unpack crictl in %s: %w", r.dir(), err)
	}
	return r.install(crictl, filepath.Join(scratch, crictl), sums[crictl])
}

// foreign reports whether something that is not our link is at path.
func foreign(path string) bool {
	target, _ := os.Readlink(path)
	return system.Exists(path) && !strings.HasPrefix(target, "/opt/strake/")
}

func resolves(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func hasOwnCrictl() bool {
	found, err := exec.LookPath(crictl)
	return foreign(crictlLink) || err == nil && foreign(found)
}

func crictlUnlinked() bool {
	return !hasOwnCrictl() && (!resolves(crictlLink) || !foreign(crictlConfigLink) && !resolves(crictlConfigLink))
}

// linkCrictl makes this version's crictl the host's, unless the host has one of its own.
func (r Release) linkCrictl() error {
	program := filepath.Join(r.dir(), crictl)
	switch {
	case hasOwnCrictl():
		return nil
	case !resolves(program) && resolves(crictlLink):
		// This bundle has none, and an earlier one's goes on serving.
		return nil
	case !resolves(program):
		return system.Remove(crictlLink)
	}
	if err := system.Symlink(program, crictlLink); err != nil || foreign(crictlConfigLink) {
		return err
	}
	// `crictl config` writes through the link, and those settings stay.
	if !resolves(crictlConfig) {
		if err := system.WriteFile(crictlConfig, []byte("runtime-endpoint: unix://"+ctr.Socket+"\n"), 0o644); err != nil {
			return err
		}
	}
	return system.Symlink(crictlConfig, crictlConfigLink)
}
