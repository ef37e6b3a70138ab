package machines

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/strake-k8s/strake/internal/provider/local/machine"
	"github.com/strake-k8s/strake/internal/provider/local/network"
	"github.com/strake-k8s/strake/internal/sandbox"
)

// server is the machine behind a simulated server, and that machine's network.
type server struct {
	host      *Host
	machine   machine.Machine
	installed bool
	nics      []sandbox.Interface
	cables    []cable
	hardware  machine.Hardware
	// unwatch ends the watch for reboots, which must not run beside a change.
	unwatch func()
}

func (h *Host) newServer(string) *server {
	// A machine's id names its cgroup, so it must differ from those of other sandboxes.
	return h.serverIn(filepath.Join(h.folder, serverFolder, strings.ToLower(rand.Text()[:12])))
}

func (h *Host) serverIn(folder string) *server {
	s := &server{host: h, unwatch: func() {}}
	s.machine = machine.Machine{ID: filepath.Base(folder), Folder: folder, Image: h.image, Network: s, BareLinks: true}
	return s
}

func (s *server) Become(ctx context.Context, want sandbox.Server) error {
	s.unwatch()
	if want.Running {
		defer func() { s.unwatch = s.watchReboots(ctx) }()
	}
	s.nics = onlyIPv4(want.Interfaces)
	return s.machine.Hold(ctx, func(held machine.Held) error {
		if !want.Running {
			return held.Stop(ctx)
		}
		if !s.installed {
			if err := held.InstallWith(ctx, func(root string) error { return seed(root, want) }); err != nil {
				return err
			}
			s.installed = true
		}
		s.hardware = machine.Hardware{Disks: map[string]int64{}}
		for _, disk := range want.Disks {
			s.hardware.Disks[disk.Link] = disk.Bytes
			if err := held.Lend(disk.Link, s.host.diskFile(disk.ID)); err != nil {
				return err
			}
		}
		if !held.Running() {
			return s.start(ctx, held)
		}
		return errors.Join(s.Plug(held.Port()), held.Adjust(ctx, s.hardware))
	})
}

func onlyIPv4(nics []sandbox.Interface) (kept []sandbox.Interface) {
	for _, nic := range nics {
		if nic.Address.Addr().Is4() {
			kept = append(kept, nic)
		}
	}
	return kept
}

func (s *server) Remove(ctx context.Context) error {
	s.unwatch()
	s.installed = false
	return s.machine.Hold(ctx, func(held machine.Held) error {
		if err := held.Stop(ctx); err != nil {
			return err
		}
		return held.Erase()
	})
}

func (s *server) Plug(port network.Port) (err error) {
	s.cables, err = s.host.fabric.wire(port.Namespace, s.cables, s.nics)
	return err
}

func (s *server) Cut(network.Port) error { return s.host.fabric.cut(s.cables) }

func (s *server) Unplug(network.Port) error {
	cables := s.cables
	s.cables = nil
	return s.host.fabric.unplug(cables)
}

// settings keep cloud-init from looking for a cloud, and from what the sandbox or the host has seen to.
const settings = `datasource_list: [NoCloud]
datasource: {NoCloud: {seedfrom: "file:///etc/cloud/seed/", fs_label: null}}
network: {config: disabled}
growpart: {mode: "off"}
resize_rootfs: false
locale: false
manage_etc_hosts: true
system_info: {default_user: {name: %q}}
`

// seed gives a new root what cloud-init would get from a metadata service.
func seed(folder string, want sandbox.Server) error {
	metadata, err := json.Marshal(struct {
		ID       string   `json:"instance-id"`
		Hostname string   `json:"local-hostname"`
		Keys     []string `json:"public-keys,omitempty"`
	}{want.ID, cmp.Or(want.Hostname, want.ID), want.Keys})
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	write := func(name string, mode os.FileMode, content []byte) {
		err = errors.Join(err, root.MkdirAll(path.Dir(name), 0o755), root.WriteFile(name, content, mode), root.Chmod(name, mode))
	}
	write("etc/cloud/cloud.cfg.d/99-sandbox.cfg", 0o644, fmt.Appendf(nil, settings, cmp.Or(want.User, "debian")))
	write("etc/cloud/seed/meta-data", 0o600, metadata)
	write("etc/cloud/seed/user-data", 0o600, want.UserData)
	// CoreDNS does not start without a resolver. This one knows only the load balancers and the names from Host.Serve.
	write("etc/resolv.conf", 0o644, []byte("nameserver "+gateway+"\n"))
	write("etc/systemd/system/"+rebootUnitName, 0o644, []byte(rebootUnit))
	write("etc/systemd/system/reboot.target.d/sandbox.conf", 0o644, []byte("[Unit]\nWants="+rebootUnitName+"\n"))
	return err
}
