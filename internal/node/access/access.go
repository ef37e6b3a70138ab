// Package access joins a node and its machine to an SSH connection. It owns the cluster's keys and the host keys that
// are pinned in state.
package access

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
)

// logins holds the settings that last reached each machine, by its ID, for when its node has left the file.
const logins state.Table[v1.SSH] = "ssh"

// Tables returns the names of this package's tables in the state.
func Tables() []string {
	return []string{string(SecretsTable), string(machinePins), string(bastionPins), string(logins)}
}

// Options configure an Access.
type Options struct {
	Cluster string
	Store   *state.Store
	// Dial is the provider's.
	Dial remote.DialFunc
	// ExistingHosts is the provider's: the machines have keys of their own.
	ExistingHosts bool
	Redactor      *secret.Redactor
	// Passphrase asks the user. It is nil where there is no terminal.
	Passphrase func(keyFile string) ([]byte, error)
	// KeyDir keeps a copy of the cluster's client key, for Recover. If it is empty, Boot writes none.
	KeyDir string
}

// Access reaches the machines of one cluster. It is safe for concurrent use.
type Access struct {
	options Options
	dialer  *remote.Dialer
	keyring *remote.Keyring

	// keys guards the making of the cluster's secrets, and what is cached of them.
	keys   sync.Mutex
	client ssh.Signer
	copied bool

	ownBastions atomic.Pointer[Bastions]

	// rotating has a lock for each machine's ID.
	rotating sync.Map

	mu         sync.Mutex
	machines   map[string]map[hop]*remote.Conn
	bastions   map[hop]*remote.Conn
	knownHosts map[string]func() (*remote.KnownHosts, error)
}

// New returns an Access. It contacts nothing and writes nothing.
func New(options Options) *Access {
	options.Redactor = cmp.Or(options.Redactor, &secret.Redactor{})
	for _, name := range []string{clientKeyRow, seedRow} {
		value, _ := SecretsTable.Get(options.Store, name)
		options.Redactor.Add(value)
	}
	return &Access{
		options:    options,
		dialer:     remote.NewDialer(remote.Options{Dial: options.Dial, Redactor: options.Redactor}),
		keyring:    remote.NewKeyring(options.Passphrase),
		machines:   map[string]map[hop]*remote.Conn{},
		bastions:   map[hop]*remote.Conn{},
		knownHosts: map[string]func() (*remote.KnownHosts, error){},
	}
}

// hop is all that tells one connection from another.
type hop struct {
	host          string
	port          int
	user, keyFile string
	policy        v1.HostKeyPolicy
	knownHosts    string
	via           *remote.Conn
}

func (h hop) address() string { return net.JoinHostPort(h.host, strconv.Itoa(h.port)) }

// settings returns a node's SSH settings. A node that has left the file has none, and gets those that last worked.
func (a *Access) settings(node config.Node, m provider.Machine) v1.SSH {
	if last, ok := a.LastLogin(m); ok && node.SSH == (v1.SSH{}) {
		return last
	}
	return node.SSH
}

// LastLogin returns the SSH settings with which a machine was last reached.
func (a *Access) LastLogin(m provider.Machine) (v1.SSH, bool) {
	return logins.Get(a.options.Store, m.ID)
}

// loginHop is the way in as ssh.user.
func (a *Access) loginHop(settings v1.SSH, m provider.Machine) hop {
	h := hop{
		host: m.Address, port: cmp.Or(settings.Port, 22), user: cmp.Or(settings.User, "root"),
		keyFile: settings.PrivateKey, policy: settings.HostKeys, knownHosts: settings.KnownHosts,
	}
	if settings.Bastion == nil {
		return h
	}
	node, machine, own := a.ownBastion(settings)
	if !own {
		h.via = a.bastion(bastionHop(settings))
		return h
	}
	var err error
	if h.via, err = a.conn(node, machine, a.ownBastionHop(node, machine)); err != nil {
		// Nothing is behind a bastion that has no address.
		h.host = ""
	}
	return h
}

// Bastions returns the node that a bastion's address names, with its machine, if it is one of the cluster's own.
type Bastions func(address string) (config.Node, provider.Machine, bool)

// UseBastions lets the cluster's own nodes serve as bastions.
func (a *Access) UseBastions(find Bastions) { a.ownBastions.Store(&find) }

func (a *Access) ownBastion(settings v1.SSH) (node config.Node, machine provider.Machine, own bool) {
	if find := a.ownBastions.Load(); find != nil {
		return (*find)(settings.Bastion.Address)
	}
	return node, machine, false
}

// ownBastionHop is the way into a node that serves as a bastion: its own, and direct.
func (a *Access) ownBastionHop(node config.Node, m provider.Machine) hop {
	settings := a.settings(node, m)
	settings.Bastion = nil
	return a.loginHop(settings, m)
}

// workHop is the way in for Strake's own work.
func (a *Access) workHop(settings v1.SSH, m provider.Machine) hop {
	h := a.loginHop(settings, m)
	h.user = cmp.Or(settings.InstallerUser, h.user)
	return h
}

func bastionHop(settings v1.SSH) hop {
	b := settings.Bastion
	return hop{
		host: b.Address, port: cmp.Or(b.Port, 22), user: cmp.Or(b.User, settings.User, "root"),
		keyFile: cmp.Or(b.PrivateKey, settings.PrivateKey), policy: settings.HostKeys, knownHosts: settings.KnownHosts,
	}
}

func (a *Access) bastion(h hop) *remote.Conn {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bastions[h] == nil {
		a.bastions[h] = a.dialer.Conn(a.target(bastionName, h, a.bastionTrust(h)))
	}
	return a.bastions[h]
}

const bastionName = "the bastion"

func (a *Access) target(name string, h hop, trust remote.Trust) remote.Target {
	return remote.Target{
		Name: name, Address: h.address(), User: h.user, Identity: a.identity(h.keyFile), Trust: trust, Via: h.via,
	}
}

func (a *Access) identity(keyFile string) remote.Identity {
	switch {
	case keyFile != "":
		return a.keyring.File(keyFile)
	case a.options.ExistingHosts:
		return a.keyring.Usual()
	}
	return remote.Identity{Name: "the cluster's key", Signers: a.clientSigners}
}

// conn returns the one connection to a machine by a hop, which may not be connected.
func (a *Access) conn(node config.Node, m provider.Machine, h hop) (*remote.Conn, error) {
	name := cmp.Or(node.Name, m.Node)
	if h.host == "" {
		return nil, &remote.UnreachableError{Host: name, Address: h.address(), Err: errNoAddress}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.machines[m.ID] == nil {
		a.machines[m.ID] = map[hop]*remote.Conn{}
	}
	conns := a.machines[m.ID]
	if conns[h] == nil {
		conns[h] = a.dialer.Conn(a.target(name, h, a.machineTrust(m, h)))
	}
	return conns[h], nil
}

var errNoAddress = errors.New("its machine, or that of its bastion, has no address")

// Connect returns the connection that Strake works through, after one try if there is none. It changes nothing on
// the machine. A node with no SSH settings at all, as one that has left the file, gets those that LastLogin returns.
func (a *Access) Connect(ctx context.Context, node config.Node, m provider.Machine) (*remote.Conn, error) {
	return a.connect(ctx, node, m, a.workHop)
}

// Login is Connect as ssh.user, even where there is an installerUser.
func (a *Access) Login(ctx context.Context, node config.Node, m provider.Machine) (*remote.Conn, error) {
	return a.connect(ctx, node, m, a.loginHop)
}

func (a *Access) connect(ctx context.Context, node config.Node, m provider.Machine,
	route func(v1.SSH, provider.Machine) hop,
) (*remote.Conn, error) {
	settings := a.settings(node, m)
	conn, err := a.conn(node, m, route(settings, m))
	if err != nil {
		return nil, err
	}
	if err := conn.Connect(ctx); err != nil {
		return nil, err
	}
	if err := logins.Put(a.options.Store, m.ID, settings); err != nil {
		return nil, err
	}
	return conn, nil
}

// Forget closes the connections to a machine that is gone, and drops what state holds of it.
func (a *Access) Forget(m provider.Machine) error {
	a.Disconnect(m)
	if err := logins.Delete(a.options.Store, m.ID); err != nil {
		return err
	}
	return machinePins.Delete(a.options.Store, m.ID)
}

// Disconnect ends the connections to a machine that is about to go down. The next use makes new ones.
func (a *Access) Disconnect(m provider.Machine) {
	a.mu.Lock()
	defer a.mu.Unlock()
	closeAll(a.machines[m.ID])
	delete(a.machines, m.ID)
}

func closeAll(conns map[hop]*remote.Conn) {
	for _, conn := range conns {
		conn.Close()
	}
}

// Close ends all connections.
func (a *Access) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, conns := range a.machines {
		closeAll(conns)
	}
	closeAll(a.bastions)
	clear(a.machines)
	clear(a.bastions)
	return a.keyring.Close()
}

// Redactor returns the one that is told of the secrets which machines are given.
func (a *Access) Redactor() *secret.Redactor { return a.options.Redactor }
