package upcloudsim

import (
	"cmp"
	"crypto/rand"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
)

type newServer struct {
	settings

	Zone             string `json:"zone"`
	PasswordDelivery string `json:"password_delivery"`
	UserData         string `json:"user_data"`
	Group            string `json:"server_group"`
	Login            struct {
		Username       string `json:"username"`
		CreatePassword string `json:"create_password"`
		Keys           struct {
			List []string `json:"ssh_key"`
		} `json:"ssh_keys"`
	} `json:"login_user"`
	Storage struct {
		Devices []newDevice `json:"storage_device"`
	} `json:"storage_devices"`
	Networking struct {
		Interfaces struct {
			List []newLink `json:"interface"`
		} `json:"interfaces"`
	} `json:"networking"`
}

type newDevice struct {
	storageSettings

	Action  string `json:"action"`
	Storage string `json:"storage"`
	Type    string `json:"type"`
	Address string `json:"address"`
}

type newLink struct {
	Index     number `json:"index"`
	Type      string `json:"type"`
	Network   string `json:"network"`
	Addresses struct {
		List []struct {
			Family  string `json:"family"`
			Address string `json:"address"`
		} `json:"ip_address"`
	} `json:"ip_addresses"`
}

var hostnameShape = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

var bootOrderShape = regexp.MustCompile(`^(disk|cdrom|network)(,(disk|cdrom|network))*$`)

func (b settings) check() reply {
	return first(
		invalid(b.Hostname == "" || hostnameShape.MatchString(b.Hostname) && len(b.Hostname) <= 128, "hostname"),
		invalid(len(b.Title) <= 255, "title"), invalid(oneOf(b.Firewall, "", "on", "off"), "firewall"),
		invalid(oneOf(b.Metadata, "", "yes", "no"), "metadata"), b.Labels.Label.check(),
		invalid(b.BootOrder == "" || bootOrderShape.MatchString(b.BootOrder), "boot_order"))
}

func (s *Sim) createServer(r *request) reply {
	body, bad := unwrap[newServer](r, "server")
	size, badSize := s.resize(size{}, body.settings)
	devices, links := body.Storage.Devices, body.Networking.Interfaces.List
	if bad := first(bad, checkZone(body.Zone), missing(body.Hostname, "hostname"), missing(body.Title, "title"), body.check(), badSize,
		invalid(oneOf(body.PasswordDelivery, "", "none", "email", "sms"), "password_delivery"),
		invalid(len(devices) >= 1 && len(devices) <= mostDisks, "storage_devices"), invalid(len(links) <= 10, "networking")); bad.refused() {
		return bad
	}
	for _, key := range body.Login.Keys.List {
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key)); err != nil {
			return invalid(false, "ssh_keys")
		}
	}
	if _, bad := find(s.groups, body.Group, "GROUP"); body.Group != "" && bad.refused() {
		return bad
	}
	one := &server{
		entity: newEntity(0x00, body.Title, body.Zone, body.Labels.Label), size: size,
		hostname: body.Hostname, firewall: cmp.Or(body.Firewall, "off"), metadata: cmp.Or(body.Metadata, "no"), group: body.Group,
		user: cmp.Or(body.Login.Username, "root"), keys: body.Login.Keys.List, userData: body.UserData, bootOrder: cmp.Or(body.BootOrder, "disk"),
	}
	for _, asked := range links {
		if _, bad := s.addLink(one, asked); bad.refused() {
			return bad
		}
	}
	var disks []*storage
	for _, device := range devices {
		disk, bad := s.newDisk(body, device)
		if bad.refused() {
			return bad
		}
		disks = append(disks, disk)
	}

	s.servers = append(s.servers, one)
	for _, disk := range disks {
		if !slices.Contains(s.storages, disk) {
			s.storages = append(s.storages, disk)
		}
		disk.slot = s.freeSlot(one, "virtio")
		disk.server = one
	}
	s.powerOn(one, 45*time.Second)
	made := s.details(202, one)
	shown := made.body.(object)["server"].(object)
	if shown["username"] = one.user; body.Login.CreatePassword != "no" {
		shown["password"] = Secret
	}
	return made
}

// addLink gives a server an interface, at the index that it asks for or else after the last.
func (s *Sim) addLink(one *server, asked newLink) (link, reply) {
	index := int(asked.Index)
	if index == 0 && len(one.links) > 0 {
		index = one.links[len(one.links)-1].index + 1
	}
	if slices.ContainsFunc(one.links, func(l link) bool { return l.index == index }) {
		return link{}, refuse(409, "INTERFACE_INDEX_IN_USE", "The index %d is in use.", index)
	}
	l, bad := s.newLink(one, asked)
	if l.index = max(index, 1); !bad.refused() {
		one.links = append(one.links, l)
		slices.SortFunc(one.links, func(a, b link) int { return a.index - b.index })
	}
	return l, bad
}

func (s *Sim) createInterface(r *request, one *server) reply {
	body, bad := unwrap[newLink](r, "interface")
	if bad := first(bad, one.in(stopped)); bad.refused() {
		return bad
	}
	l, bad := s.addLink(one, body)
	if bad.refused() {
		return bad
	}
	return answer(201, object{"interface": l.show()})
}

func (s *Sim) newLink(one *server, asked newLink) (link, reply) {
	if len(asked.Addresses.List) != 1 {
		return link{}, invalid(false, "ip_addresses")
	}
	family, wanted := asked.Addresses.List[0].Family, asked.Addresses.List[0].Address
	l := link{kind: asked.Type, network: platformNetwork(asked.Type)}
	var random [8]byte
	rand.Read(random[:])
	switch asked.Type + " " + family {
	case "public IPv4":
		l.address = netip.PrefixFrom(s.sb.PublicAddress(), 32)
	case "public IPv6":
		l.address = netip.PrefixFrom(netip.AddrFrom16([16]byte(append([]byte{0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0}, random[:]...))), 128)
	case "utility IPv4":
		l.address = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, random[0], random[1], random[2]}), 32)
	case "private IPv4":
		n, bad := find(s.networks, asked.Network, "NETWORK")
		if bad.refused() {
			return l, bad
		}
		l.network = n.uuid
		l.address, bad = s.lease(n, one.zone, wanted)
		return l, bad
	default:
		return l, invalid(false, "interface")
	}
	return l, reply{}
}

// newDisk returns a new storage or an existing one, and changes nothing.
func (s *Sim) newDisk(body newServer, device newDevice) (*storage, reply) {
	if device.Action == "attach" {
		disk, bad := find(s.storages, device.Storage, "STORAGE")
		if bad.refused() {
			return nil, bad
		}
		return disk, disk.attachable(body.Zone)
	}
	if bad := first(invalid(oneOf(device.Action, "create", "clone"), "action"), missing(device.Title, "title"), device.check(),
		invalid(device.Size >= 10 && device.Size <= 1024, "size")); bad.refused() {
		return nil, bad
	}
	disk := newStorage(body.Zone, "maxiops", device.storageSettings)
	if device.Action == "create" {
		return disk, reply{}
	}
	i := slices.IndexFunc(templates(), func(t template) bool { return t.uuid == device.Storage })
	switch {
	case i < 0:
		return nil, refuse(404, "STORAGE_NOT_FOUND", "The storage %s does not exist.", device.Storage)
	case templates()[i].kind != "cloud-init":
	case body.Metadata != "yes":
		return nil, refuse(409, "METADATA_DISABLED_ON_CLOUD-INIT", "A cloud-init template needs the metadata service.")
	case body.Login.CreatePassword != "no" || len(body.Login.Keys.List) == 0:
		return nil, refuse(409, "CAN_NOT_CREATE_PASSWORD_FOR_THE_SELECTED_DISTRIBUTION", "A cloud-init template takes SSH keys and no password.")
	}
	disk.cloned = true
	disk.labels = append(disk.labels, label{"_template_uuid", device.Storage}, label{"_os_type", "linux"})
	return disk, reply{}
}
