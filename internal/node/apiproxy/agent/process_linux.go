package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/system"
)

// process is held by a pidfd, so that no signal reaches a later process with its number.
type process struct{ pid, pidfd int }

type processes []process

func childrenOf(parent int) (children processes, err error) {
	list, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", parent))
	for word := range strings.FieldsSeq(string(list)) {
		pid, _ := strconv.Atoi(word)
		if pidfd, openErr := unix.PidfdOpen(pid, 0); openErr == nil {
			children = append(children, process{pid, pidfd})
		} else if !errors.Is(openErr, unix.ESRCH) {
			return nil, fmt.Errorf("open haproxy's process: %w", openErr)
		}
	}
	return children, err
}

func (all processes) signal(signal unix.Signal) {
	for _, p := range all {
		_ = unix.PidfdSendSignal(p.pidfd, signal, nil, 0) // A worker exits with its last connection.
	}
}

// freeze stops the processes, and returns their sockets.
func (all processes) freeze(ctx context.Context) (sockets, error) {
	all.signal(unix.SIGSTOP)
	for slices.ContainsFunc(all, process.running) {
		if err := system.Sleep(ctx, time.Millisecond); err != nil {
			return nil, err
		}
	}
	return all.sockets()
}

func (p process) running() bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	return err == nil && !strings.Contains(string(status), "State:\tT") && !strings.Contains(string(status), "State:\tZ")
}

// sockets copies the processes' TCP sockets into this one.
func (all processes) sockets() (found sockets, err error) {
	for _, p := range all {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.pid))
		for _, entry := range entries {
			number, _ := strconv.Atoi(entry.Name())
			fd, err := unix.PidfdGetfd(p.pidfd, number, 0)
			if errors.Is(err, unix.EBADF) || errors.Is(err, unix.ESRCH) {
				continue
			} else if err != nil {
				return found, fmt.Errorf("take haproxy's sockets: %w", err)
			}
			if s, isTCP := inspectSocket(fd); isTCP {
				found = append(found, s)
			} else {
				unix.Close(fd)
			}
		}
	}
	return found, nil
}

// socket is a copy of another process's TCP socket.
type socket struct {
	file  *os.File
	inode uint64
	local netip.AddrPort
	state uint8
	// read and written count the bytes that the process has taken from the kernel and given to it.
	read, written uint64
}

type sockets []socket

func (all sockets) close() {
	for _, s := range all {
		s.file.Close()
	}
}

func inspectSocket(fd int) (s socket, isTCP bool) {
	var stat unix.Stat_t
	name, _ := unix.Getsockname(fd)
	local, isIPv4 := name.(*unix.SockaddrInet4)
	if !isIPv4 || unix.Fstat(fd, &stat) != nil {
		return s, false
	}
	for {
		before, beforeErr := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		// A listener has neither queue.
		unread, _ := unix.IoctlGetInt(fd, unix.SIOCINQ)
		unacknowledged, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if beforeErr != nil || err != nil {
			return s, false
		}
		// The peers go on sending, so the queues fit the totals only if those have not moved meanwhile.
		if info.Bytes_received == before.Bytes_received && info.Bytes_acked == before.Bytes_acked {
			return socket{
				file: os.NewFile(uintptr(fd), "socket"), inode: stat.Ino, state: info.State,
				local: netip.AddrPortFrom(netip.AddrFrom4(local.Addr), uint16(local.Port)),
				read:  info.Bytes_received - uint64(unread), written: info.Bytes_acked + uint64(unacknowledged),
			}, true
		}
	}
}
