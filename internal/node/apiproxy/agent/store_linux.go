package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"
)

// The names of sockets in systemd's store. The two ends of a connection have the same number after their prefix. One
// release stores them and the next reads them, so they must not change.
const (
	listenerName               = "listener"
	clientPrefix, serverPrefix = "client-", "server-"
)

// notify sends systemd a message, with file descriptors if there are any. go-systemd can send none.
func notify(message string, fds ...int) error {
	path := os.Getenv("NOTIFY_SOCKET")
	if path == "" {
		return nil
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	if err := unix.Sendmsg(socket, []byte(message), rights, &unix.SockaddrUnix{Name: path}, 0); err != nil {
		return fmt.Errorf("notify systemd: %w", err)
	}
	return nil
}

func storeSocket(name string, socket syscall.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	// With FDPOLL=0, systemd keeps a socket that its peer has closed, which may still have data to be read.
	controlErr := raw.Control(func(fd uintptr) { err = notify("FDSTORE=1\nFDPOLL=0\nFDNAME="+name, int(fd)) })
	return errors.Join(controlErr, err)
}

// storeConnections returns once systemd has them.
func storeConnections(connections []connection) error {
	var errs []error
	for i, c := range connections {
		// The server's end goes first. Stored alone, a client's would be given a new server in the middle of its session.
		if c.server != nil {
			if err := storeSocket(serverPrefix+strconv.Itoa(i), c.server); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		errs = append(errs, storeSocket(clientPrefix+strconv.Itoa(i), c.client))
	}
	return errors.Join(errors.Join(errs...), awaitSystemd())
}

// awaitSystemd waits until systemd has read all messages. It ignores those of a process that it has seen exit.
func awaitSystemd() error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	if err := errors.Join(notify("BARRIER=1", int(writer.Fd())), writer.Close()); err != nil {
		return err
	}
	_, _ = reader.Read(make([]byte, 1)) // It ends when systemd closes its copy of the pipe.
	return nil
}

// inheritSockets returns what the last proxy left. The listener is nil if it left none.
func inheritSockets() (listener *net.TCPListener, connections []connection, err error) {
	ends := map[string]*net.TCPConn{}
	for _, file := range activation.Files(true) {
		if file.Name() == listenerName {
			inherited, listenErr := net.FileListener(file)
			listener, _ = inherited.(*net.TCPListener)
			err = errors.Join(err, listenErr)
		} else {
			// While systemd has a copy, closing the socket here would not end the connection.
			err = errors.Join(err, notify("FDSTOREREMOVE=1\nFDNAME="+file.Name()))
			if end := asTCP(file); end != nil {
				ends[file.Name()] = end
			}
		}
		file.Close()
	}
	for name, end := range ends {
		if number, isClient := strings.CutPrefix(name, clientPrefix); isClient {
			connections = append(connections, connection{client: end, server: ends[serverPrefix+number]})
		} else if ends[clientPrefix+strings.TrimPrefix(name, serverPrefix)] == nil {
			end.Close()
		}
	}
	return listener, connections, err
}

// asTCP returns a copy of a TCP socket, or nil if the file is none.
func asTCP(file *os.File) *net.TCPConn {
	conn, _ := net.FileConn(file)
	tcp, _ := conn.(*net.TCPConn)
	return tcp
}
