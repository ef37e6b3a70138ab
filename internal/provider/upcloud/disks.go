package upcloud

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// rootDisk is the name under which the root disk stands among a node's data disks.
const rootDisk = ""

// devicePath is where a guest finds a storage: its serial number is the start of its UUID.
func devicePath(uuid string) string {
	return fmt.Sprintf("/dev/disk/by-id/virtio-%.20s", strings.ReplaceAll(uuid, "-", ""))
}

func volumeAddress(node, disk string) engine.Address { return engine.At("volume", node, disk) }

func describeVolume(s client.Storage) string {
	return fmt.Sprintf("the volume %s (%s of %s)", s.UUID, cmp.Or(s.Labels.Get(nameLabel), "the root disk"), s.Labels.Get(nodeLabel))
}

func markedKeep(s client.Storage) bool { return s.Labels.Get(keepLabel) == client.Yes }

func (u *upcloud) retention(s client.Storage) provider.Retention {
	return provider.RetentionOf(u.node(s.Labels.Get(nodeLabel)), s.Labels.Get(nameLabel), markedKeep(s))
}

// markKept labels those of storages that only the file keeps so far. Once their node is gone, only the label can say so.
func (u *upcloud) markKept(ctx context.Context, step *engine.Step, storages []client.Storage) error {
	for _, storage := range storages {
		if !u.retention(storage).Keep() || markedKeep(storage) {
			continue
		}
		mark := func(ctx context.Context) error { return u.markStorage(ctx, storage.UUID, marks{keepLabel: client.Yes}) }
		if err := u.retry(ctx, step, mark); err != nil {
			return err
		}
	}
	return nil
}

func (u *upcloud) markStorage(ctx context.Context, uuid string, own marks) error {
	now, err := u.api.Storage(ctx, uuid)
	if err != nil {
		return err
	}
	return u.api.ChangeStorage(ctx, uuid, client.StorageSpec{Labels: withMarks(now.Labels, own)})
}

// encryption returns the API's value for a new disk's encryption.
func encryption(inFile *bool) string {
	if inFile != nil && !*inFile {
		return client.No
	}
	return client.Yes
}

// node returns the zero Node for one that is not in the file.
func (u *upcloud) node(name string) config.Node {
	i, ok := slices.BinarySearchFunc(u.Cluster.Nodes, name, func(n config.Node, name string) int { return strings.Compare(n.Name, name) })
	if !ok {
		return config.Node{}
	}
	return u.Cluster.Nodes[i]
}

// disks returns those of storages that are the server's, by name, whether or not they are attached yet.
func (s *server) disks(storages []client.Storage) map[string]client.Storage {
	disks := map[string]client.Storage{}
	for _, storage := range storages {
		if storage.Labels.Get(nodeLabel) != s.label(nodeLabel) {
			continue
		}
		name := storage.Labels.Get(nameLabel)
		if _, taken := disks[name]; s.holds(storage) || s.owns(storage) && !taken {
			disks[name] = storage
		}
	}
	return disks
}

// wantedSize is 0 for a root disk whose size the file leaves open.
func wantedSize(node config.Node, name string) (size client.Number, wanted bool) {
	if name == rootDisk {
		return gibibytes(node.Machine.RootDisk), true
	}
	disk, wanted := node.Disks[name]
	return gibibytes(disk.Size), wanted
}

// needsStop reports whether a disk grows or goes. UpCloud grows none in use, and would detach one that is mounted.
func (s *server) needsStop(node config.Node, name string, storage client.Storage) bool {
	size, wanted := wantedSize(node, name)
	return s.holds(storage) && (!wanted || size > storage.Size)
}

// unownedStorages returns the storages that belong to no server.
func (w *observed) unownedStorages() []client.Storage {
	taken := map[string]bool{}
	for _, s := range w.servers {
		taken[s.label(tokenLabel)] = true
		for _, device := range s.Storage.Devices {
			taken[device.Storage] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(w.storages), func(s client.Storage) bool { return taken[s.Labels.Get(serverLabel)] || taken[s.UUID] })
}

// passesOn reports whether a storage passes to the next server of a node. It does if it has keep in its label or in the
// file, or if the node is protected.
func (u *upcloud) passesOn(s client.Storage, node config.Node) bool {
	_, wanted := node.Disks[s.Labels.Get(nameLabel)]
	return wanted && s.Labels.Get(nodeLabel) == node.Name && (u.retention(s).OutlivesMachine() || node.Protected())
}

// refuseDisks objects to what cannot be done to a disk that stays.
func (u *upcloud) refuseDisks(nodes []config.Node) error {
	var errs []error
	loose := u.unownedStorages()
	for _, node := range nodes {
		if node.Skipped() {
			continue
		}
		staying := map[string]client.Storage{}
		if s := u.serverOf(node.Name); s != nil {
			if staying = s.disks(u.storages); len(u.immutableFields(s, node)) > 0 {
				maps.DeleteFunc(staying, func(_ string, storage client.Storage) bool { return !u.retention(storage).OutlivesMachine() })
			}
		}
		inherited := map[string]client.Storage{}
		for _, storage := range loose {
			name := storage.Labels.Get(nameLabel)
			if _, has := staying[name]; has || !u.passesOn(storage, node) {
				continue
			}
			if other, twice := inherited[name]; twice {
				errs = append(errs, u.duplicateError("volumes", other.UUID, storage.UUID))
			}
			inherited[name] = storage
		}
		maps.Copy(staying, inherited)
		for _, name := range slices.Sorted(maps.Keys(staying)) {
			if err := u.fits(staying[name], node, name); err != nil {
				errs = append(errs, fmt.Errorf("%s of %s, the volume %s, %w", diskPath(name), node.Name, staying[name].UUID, err))
			}
		}
	}
	return errors.Join(errs...)
}

func (u *upcloud) fits(storage client.Storage, node config.Node, name string) error {
	size, wanted := wantedSize(node, name)
	disk, remedy := node.Disks[name], "put that back, or give the disk a new name to start an empty one"
	switch encrypted := storage.Encrypted == client.Yes; {
	case !wanted:
	case name == rootDisk && size != 0 && size < storage.Size:
		return fmt.Errorf("cannot shrink from %s to %s: put that back, or take rootDisk out and use --replace", showGi(storage.Size), showGi(size))
	case size != 0 && size < storage.Size:
		return fmt.Errorf("cannot shrink from %s to %s: %s", showGi(storage.Size), showGi(size), remedy)
	case disk.Type != "" && disk.Type != storage.Tier:
		return fmt.Errorf("cannot change its tier from %s to %s: %s", storage.Tier, disk.Type, remedy)
	case disk.Encrypted != nil && *disk.Encrypted != encrypted:
		return fmt.Errorf("cannot change from `encrypted: %t`: %s", encrypted, remedy)
	case storage.Zone != u.settings.Zone:
		return fmt.Errorf("is in %s, and cannot move to %s: %s", storage.Zone, u.settings.Zone, remedy)
	}
	return nil
}

// volumeResources deletes the disks that a server left behind, and at a destroy those whose mark the file lifts.
// Any other disk that is not kept goes in its server's step.
func (u *upcloud) volumeResources(nodes []config.Node) []engine.Resource {
	loose := map[string]bool{}
	for _, storage := range u.unownedStorages() {
		loose[storage.UUID] = true
	}
	var resources []engine.Resource
	for _, storage := range u.storages {
		if !u.needsDeleteStep(storage, loose[storage.UUID], nodes) {
			continue
		}
		node := storage.Labels.Get(nodeLabel)
		r := engine.Resource{
			Address: engine.At("volume", node, cmp.Or(storage.Labels.Get(nameLabel), "(root)"), storage.UUID),
			Layer:   engine.Infrastructure, Identity: storage.UUID,
			Diff: engine.Diff{Action: engine.Delete, Reason: "no server has it, and it does not have keep", Destructive: true},
			Down: func(ctx context.Context, step *engine.Step) error { return u.deleteDisk(ctx, step, storage) },
		}
		if markedKeep(storage) {
			r.Reason = "it was kept, and the file now lifts that with `keep: false`"
		}
		if !loose[storage.UUID] {
			r.After = []engine.Address{provider.MachineAddress(node)}
		}
		resources = append(resources, r)
	}
	return resources
}

// needsDeleteStep reports whether a storage gets its own deletion step. nodes are those that stay after the plan.
func (u *upcloud) needsDeleteStep(storage client.Storage, loose bool, nodes []config.Node) bool {
	if u.retention(storage).Keep() || !loose && !markedKeep(storage) {
		return false
	}
	node, stays := nodeOf(storage, nodes)
	return !stays || loose && !node.Skipped() && !node.Protected() && !u.passesOn(storage, node)
}

func nodeOf(storage client.Storage, nodes []config.Node) (config.Node, bool) {
	name := storage.Labels.Get(nodeLabel)
	if i := slices.IndexFunc(nodes, func(n config.Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i], true
	}
	return config.Node{}, false
}

func (u *upcloud) deleteDisk(ctx context.Context, step *engine.Step, storage client.Storage) error {
	if err := u.retry(ctx, step, func(ctx context.Context) error { return u.api.DeleteStorage(ctx, storage.UUID) }); err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.storages = slices.DeleteFunc(slices.Clone(u.storages), func(s client.Storage) bool { return s.UUID == storage.UUID })
	return nil
}

// readDisks returns a server's disks as they are now. Other people's, such as the CSI driver's, are not among them.
func (u *upcloud) readDisks(ctx context.Context, step *engine.Step, s *server) ([]client.Storage, error) {
	uuids, known := map[string]bool{}, map[string]bool{}
	for _, device := range s.Storage.Devices {
		uuids[device.Storage] = device.Type == "disk"
	}
	for _, storage := range u.knownStorages() {
		uuids[storage.UUID], known[storage.UUID] = uuids[storage.UUID] || s.owns(storage), true
	}
	var disks []client.Storage
	for _, uuid := range slices.Sorted(maps.Keys(uuids)) {
		if !uuids[uuid] {
			continue
		}
		storage, err := u.readDisk(ctx, step, uuid)
		if err != nil && !client.NotFound(err) {
			return nil, err
		}
		if (known[uuid] || storage.Labels.Get(idLabel) == u.Owner.ID) && storage.Labels.Get(nodeLabel) == s.label(nodeLabel) {
			disks = append(disks, storage)
		}
	}
	return disks, nil
}

func (u *upcloud) readDisk(ctx context.Context, step *engine.Step, uuid string) (client.Storage, error) {
	return fetch(ctx, u, step, func(ctx context.Context) (client.Storage, error) { return u.api.Storage(ctx, uuid) })
}

func (u *upcloud) knownStorages() []client.Storage {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.storages
}

// obtainDisk returns the disk that an earlier server of the node left, or else a new one.
func (u *upcloud) obtainDisk(ctx context.Context, step *engine.Step, s *server, node config.Node, name string) (client.Storage, error) {
	for _, storage := range u.knownStorages() {
		if storage.Labels.Get(nameLabel) != name || !u.passesOn(storage, node) {
			continue
		}
		switch storage, err := u.readDisk(ctx, step, storage.UUID); {
		case err != nil || len(storage.Servers.UUIDs) == 0:
			return storage, err
		case u.retention(storage).Keep():
			return storage, fmt.Errorf("its disk %s, the volume %s, is attached to the server %s: detach it there, and apply again",
				name, storage.UUID, storage.Servers.UUIDs[0])
		}
	}
	// The server's own intent ends once it is listed, which may be before this disk is.
	token, intent := rand.Text(), string(volumeAddress(node.Name, name))
	if err := engine.Intents.Put(u.State, intent, engine.Intent{Token: token}); err != nil {
		return client.Storage{}, err
	}
	disk := node.Disks[name]
	spec := client.StorageSpec{
		Zone: u.settings.Zone, Title: u.title(node.Name) + "-" + name, Size: gibibytes(disk.Size), Tier: cmp.Or(disk.Type, defaultTier),
		Encrypted: encryption(disk.Encrypted),
		Labels: u.relabel(nil, marks{
			tokenLabel: token, nodeLabel: node.Name, nameLabel: name, serverLabel: s.label(tokenLabel), keepLabel: yesOrNone(*disk.Keep),
		}, node.Tags),
	}
	made, err := create(ctx, u, step, token, u.api.Storages, func(ctx context.Context) (client.Storage, error) { return u.api.CreateStorage(ctx, spec) })
	// The step has made its server by now, so only the disk's intent ends with a refusal.
	if refusal, ok := errors.AsType[engine.NothingMade](err); ok {
		err = errors.Join(refusal.Err, engine.Intents.Delete(u.State, intent))
	}
	return made, err
}

func yesOrNone(b bool) string {
	if b {
		return client.Yes
	}
	return ""
}

// fitDisks grows, attaches, detaches and labels, and returns the disks that the server then has.
func (u *upcloud) fitDisks(ctx context.Context, step *engine.Step, s *server, node config.Node, have map[string]client.Storage) ([]client.Storage, error) {
	var fitted []client.Storage
	// Removals come first, to free slots.
	for _, name := range slices.Sorted(maps.Keys(have)) {
		if _, wanted := wantedSize(node, name); !wanted {
			if err := u.releaseDisk(ctx, step, s, node, have[name]); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range append([]string{rootDisk}, slices.Sorted(maps.Keys(node.Disks))...) {
		storage, exists := have[name]
		var err error
		if !exists && name == rootDisk {
			continue
		} else if !exists {
			storage, err = u.obtainDisk(ctx, step, s, node, name)
		}
		if err == nil {
			storage, err = u.fitDisk(ctx, step, s, node, storage)
		}
		if err != nil {
			return nil, err
		}
		fitted = append(fitted, storage)
	}
	return fitted, nil
}

func (u *upcloud) fitDisk(ctx context.Context, step *engine.Step, s *server, node config.Node, storage client.Storage) (client.Storage, error) {
	if size, _ := wantedSize(node, storage.Labels.Get(nameLabel)); size > storage.Size {
		if err := u.changeDisk(ctx, step, storage, client.StorageSpec{Size: size}); err != nil {
			return storage, err
		}
	}
	if !s.holds(storage) {
		if err := u.until(ctx, step, s, func() bool { return s.holds(storage) }, func(ctx context.Context) error {
			return u.api.Attach(ctx, s.UUID, client.Device{Type: "disk", Address: "virtio", Storage: storage.UUID})
		}); err != nil {
			return storage, err
		}
	}
	return storage, u.labelDisk(ctx, step, storage, node, marks{
		serverLabel: s.label(tokenLabel), keepLabel: yesOrNone(u.retention(storage).Keep()),
	})
}

func (u *upcloud) releaseDisk(ctx context.Context, step *engine.Step, s *server, node config.Node, storage client.Storage) error {
	if err := u.until(ctx, step, s, func() bool { return !s.holds(storage) }, func(ctx context.Context) error {
		i := slices.IndexFunc(s.Storage.Devices, func(d client.Device) bool { return d.Storage == storage.UUID })
		return u.api.Detach(ctx, s.UUID, s.Storage.Devices[i].Address)
	}); err != nil {
		return err
	}
	if !u.retention(storage).Keep() {
		return u.deleteDisk(ctx, step, storage)
	}
	return u.labelDisk(ctx, step, storage, node, marks{serverLabel: ""})
}

func (u *upcloud) labelDisk(ctx context.Context, step *engine.Step, storage client.Storage, node config.Node, own marks) error {
	labels := u.relabel(storage.Labels, own, node.Tags)
	if sameLabels(storage.Labels, labels) {
		return nil
	}
	return u.changeDisk(ctx, step, storage, client.StorageSpec{Labels: labels})
}

func (u *upcloud) changeDisk(ctx context.Context, step *engine.Step, storage client.Storage, change client.StorageSpec) error {
	return u.retry(ctx, step, func(ctx context.Context) error { return u.api.ChangeStorage(ctx, storage.UUID, change) })
}
