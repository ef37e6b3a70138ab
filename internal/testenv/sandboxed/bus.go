package sandboxed

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/godbus/dbus/v5"

	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/testenv"
)

// ServeSystemd answers on systemd's private socket, by way of the stand-in for systemctl. The real strake-node needs it.
func (h *Host) ServeSystemd() {
	h.t.Helper()
	listener, err := new(net.ListenConfig).Listen(h.t.Context(), "unix", h.Socket("/run/systemd/private"))
	testenv.Must(h.t, err)
	h.t.Cleanup(func() { listener.Close() })
	b := &bus{host: h, peers: map[net.Conn]bool{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(h.t.Context(), conn)
		}
	}()
}

// bus speaks as much of D-Bus as system.PrivateBus uses.
type bus struct {
	host *Host
	jobs atomic.Uint32

	mu    sync.Mutex
	peers map[net.Conn]bool
}

func (b *bus) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	if !authenticate(in, conn) {
		return
	}
	b.locked(func() { b.peers[conn] = true })
	defer b.locked(func() { delete(b.peers, conn) })
	for {
		call, err := dbus.DecodeMessage(in)
		if err != nil {
			return
		}
		headers := map[dbus.HeaderField]dbus.Variant{dbus.FieldReplySerial: dbus.MakeVariant(call.Serial())}
		kind := dbus.TypeMethodReply
		body, err := b.answer(ctx, call)
		if err != nil {
			kind, body = dbus.TypeError, []any{err.Error()}
			headers[dbus.FieldErrorName] = dbus.MakeVariant("org.freedesktop.DBus.Error.Failed")
		}
		b.locked(func() { send(conn, kind, headers, body...) })
	}
}

func (b *bus) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

// authenticate accepts every client.
func authenticate(in *bufio.Reader, out io.Writer) bool {
	for {
		line, err := in.ReadString('\n')
		switch line = strings.Trim(line, "\x00\r\n"); {
		case err != nil || line == "BEGIN":
			return err == nil
		case line == "AUTH":
			fmt.Fprint(out, "REJECTED EXTERNAL\r\n")
		case strings.HasPrefix(line, "AUTH EXTERNAL"):
			fmt.Fprintf(out, "OK %032d\r\n", 0)
		default:
			fmt.Fprint(out, "ERROR\r\n")
		}
	}
}

func send(conn net.Conn, kind dbus.Type, headers map[dbus.HeaderField]dbus.Variant, body ...any) {
	if len(body) > 0 {
		headers[dbus.FieldSignature] = dbus.MakeVariant(dbus.SignatureOf(body...))
	}
	// A client that has gone needs no answer.
	_ = (&dbus.Message{Type: kind, Headers: headers, Body: body}).EncodeTo(conn, binary.LittleEndian)
}

func (b *bus) systemctl(ctx context.Context, args ...string) (string, error) {
	out, err := b.host.Run(ctx, remote.Command{Step: "systemctl", Script: remote.Call("systemctl", args...)})
	return strings.TrimSpace(string(out)), err
}

var jobVerbs = map[string]string{
	"StartUnit": "start", "StopUnit": "stop", "RestartUnit": "restart", "TryRestartUnit": "try-restart",
	"ReloadUnit": "reload", "ReloadOrRestartUnit": "reload-or-restart",
}

func (b *bus) answer(ctx context.Context, call *dbus.Message) ([]any, error) {
	method, _ := call.Headers[dbus.FieldMember].Value().(string)
	if verb, isJob := jobVerbs[method]; isJob {
		return []any{b.runJob(ctx, verb, call.Body[0].(string))}, nil
	}
	var noChanges []struct{ Kind, File, Target string }
	switch method {
	case "GetAll":
		properties, err := b.properties(ctx, call.Headers[dbus.FieldPath].Value().(dbus.ObjectPath))
		return []any{properties}, err
	case "Get":
		// The only property that is asked for is SystemState.
		state, err := b.systemctl(ctx, "is-system-running")
		return []any{dbus.MakeVariant(state)}, err
	case "ListJobs":
		return []any{[]struct {
			ID                 uint32
			Unit, Verb, Status string
			Job, UnitPath      dbus.ObjectPath
		}{}}, nil
	case "EnableUnitFiles":
		_, err := b.systemctl(ctx, append([]string{"enable"}, call.Body[0].([]string)...)...)
		return []any{true, noChanges}, err
	case "DisableUnitFiles":
		_, err := b.systemctl(ctx, append([]string{"disable"}, call.Body[0].([]string)...)...)
		return []any{noChanges}, err
	case "Reload", "ResetFailedUnit":
		return nil, nil
	}
	return nil, fmt.Errorf("the stand-in does not know %s", method)
}

// runJob tells every client how the job ended, as systemd does.
func (b *bus) runJob(ctx context.Context, verb, unit string) dbus.ObjectPath {
	result := "done"
	if _, err := b.systemctl(ctx, verb, unit); err != nil {
		result = "failed"
	}
	id := b.jobs.Add(1)
	job := dbus.ObjectPath(fmt.Sprint("/org/freedesktop/systemd1/job/", id))
	b.locked(func() {
		for peer := range b.peers {
			send(peer, dbus.TypeSignal, map[dbus.HeaderField]dbus.Variant{
				dbus.FieldPath:      dbus.MakeVariant(dbus.ObjectPath("/org/freedesktop/systemd1")),
				dbus.FieldInterface: dbus.MakeVariant("org.freedesktop.systemd1.Manager"),
				dbus.FieldMember:    dbus.MakeVariant("JobRemoved"),
			}, id, job, unit, result)
		}
	})
	return job
}

func (b *bus) properties(ctx context.Context, object dbus.ObjectPath) (map[string]dbus.Variant, error) {
	// An object's path escapes a byte as _XX.
	unit, err := url.PathUnescape(strings.ReplaceAll(path.Base(string(object)), "_", "%"))
	if err != nil {
		return nil, err
	}
	shown, err := b.systemctl(ctx, "show", unit)
	properties := map[string]dbus.Variant{}
	for line := range strings.SplitSeq(shown, "\n") {
		key, value, _ := strings.Cut(line, "=")
		properties[key] = dbus.MakeVariant(value)
	}
	return properties, err
}
