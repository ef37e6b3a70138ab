package access

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
)

// The rotation is a script, not a call to strake-node. It comes before the host is checked and claimed, when Strake should
// leave nothing else there, and it only drives OpenSSH's own programs.
//
//go:embed rotate.sh
var rotateScript string

// rotatedComment is in a host key that RotateHostKey installed. It tells Recover that the key was never in user data.
const rotatedComment = "strake-host-key"

// HostKeyRotated reports whether a machine is rid of its one-time host key. An existing host never had one.
func (a *Access) HostKeyRotated(m provider.Machine) bool {
	pinned, _ := machinePins.Get(a.options.Store, m.ID)
	return a.options.ExistingHosts || pinned.HostKeyRotated
}

// RotateHostKey replaces a machine's one-time host key, which stays readable in its user data, and pins the new one.
// Wherever it is cut off, state accepts whatever key the machine may then serve.
func (a *Access) RotateHostKey(ctx context.Context, node config.Node, m provider.Machine) error {
	lock, _ := a.rotating.LoadOrStore(m.ID, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if a.HostKeyRotated(m) {
		return nil
	}
	conn, err := a.Connect(ctx, node, m)
	if err != nil {
		return err
	}

	// The key of an earlier try stays pinned: its script may still be running, and only the machine ever got it.
	key := newKey()
	public := keyLine(publicKey(key))
	pinned, _ := machinePins.Get(a.options.Store, m.ID)
	pinned.Keys = append(pinned.Keys, public)
	if err := machinePins.Put(a.options.Store, m.ID, pinned); err != nil {
		return err
	}
	port := strconv.Itoa(a.workHop(a.settings(node, m), m).port)
	_, err = conn.Run(ctx, remote.Command{
		Step:    "replace the one-time host key",
		Script:  fmt.Sprintf("set -- %s\n%s", remote.Quote(provider.HostKeyPath, public, port), rotateScript),
		Stdin:   bytes.NewReader(marshalKey(key, rotatedComment)),
		Timeout: 5 * time.Minute,
	})
	if err != nil {
		return err
	}
	return machinePins.Put(a.options.Store, m.ID, pin{Keys: pinned.Keys, HostKeyRotated: true})
}
