package agent

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/system"
)

// quiesceTimeout is how long haproxy gets to reach a moment at which it holds no byte of any connection.
const quiesceTimeout = 3 * time.Second

// TakeOverHAProxy is the unit's ExecStop. If the unit runs haproxy, as earlier releases had it, this moves haproxy's
// sockets into systemd's store, where the proxy that starts next finds them as if another of its kind had left them.
//
// A soft stop alone would reset the connections in the accept queue, and cut the long-lived ones 30 seconds later,
// whatever requests they then carry. If this fails or is killed, systemd stops haproxy and starts the proxy all the same.
func TakeOverHAProxy(ctx context.Context, args []string) error {
	master, _ := strconv.Atoi(os.Getenv("MAINPID"))
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", master)); string(name) != "haproxy\n" {
		return nil
	}
	config, err := readConfig(args)
	if err != nil {
		return err
	}
	workers, err := childrenOf(master)
	if err != nil {
		return err
	}
	if err := takeListener(workers, config.Listen); err != nil {
		return err
	}
	// haproxy now accepts no more, so its short connections end and the others go quiet in turn.
	workers.signal(unix.SIGUSR1)

	for deadline := time.Now().Add(quiesceTimeout); ; {
		sockets, err := workers.freeze(ctx)
		if err != nil {
			return err
		}
		connections, busy := pairSockets(sockets, config.Listen)
		if busy == 0 || time.Now().After(deadline) {
			log.Printf("taking over %d connections from haproxy, and closing %d that it is still writing to", len(connections), busy)
			// Killed, haproxy cannot shut the sockets down as it would on its way out.
			defer workers.signal(unix.SIGKILL)
			return storeConnections(connections)
		}
		for _, c := range connections {
			c.close()
		}
		sockets.close()
		workers.signal(unix.SIGCONT)
		if err := system.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

func takeListener(workers processes, listen netip.AddrPort) error {
	sockets, err := workers.sockets()
	defer sockets.close()
	i := slices.IndexFunc(sockets, func(s socket) bool { return s.state == unix.BPF_TCP_LISTEN && s.local == listen })
	if err != nil || i < 0 {
		return err
	}
	return storeSocket(listenerName, sockets[i].file)
}

// traffic counts the bytes of a connection that haproxy has passed through one socket.
type traffic struct{ toServer, toClient uint64 }

// pairSockets finds the connections of a frozen haproxy, which does not tell them. If it has written to one socket just
// as many bytes as it has read from another, both ways, then they are a pair, and none of their bytes is in its buffers.
// busy counts the clients for which there is no such socket.
func pairSockets(all sockets, listen netip.AddrPort) (connections []connection, busy int) {
	// Connections with equal counts are paired in the order in which their sockets were made. Should that be wrong, TLS
	// ends both, which is no worse than not to try.
	slices.SortFunc(all, func(a, b socket) int { return cmp.Compare(a.inode, b.inode) })
	servers := map[traffic]sockets{}
	for _, s := range all {
		if s.local != listen && s.state == unix.BPF_TCP_ESTABLISHED {
			// The side that opens a connection counts its SYN as a byte.
			counts := traffic{toServer: s.written - 1, toClient: s.read}
			servers[counts] = append(servers[counts], s)
		}
	}
	for _, s := range all {
		if s.local != listen || s.state == unix.BPF_TCP_LISTEN {
			continue
		}
		switch counts := (traffic{toServer: s.read, toClient: s.written}); {
		case s.state != unix.BPF_TCP_ESTABLISHED || counts != traffic{} && len(servers[counts]) == 0:
			busy++
		case counts == traffic{}:
			connections = append(connections, connection{client: asTCP(s.file)})
		default:
			connections = append(connections, connection{client: asTCP(s.file), server: asTCP(servers[counts][0].file)})
			servers[counts] = servers[counts][1:]
		}
	}
	return slices.DeleteFunc(connections, func(c connection) bool { return c.client == nil }), busy
}
