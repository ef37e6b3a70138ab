package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/system"
)

// memoryFile returns a file that needs no room on any disk, and that a program can use after strake-node has died.
func memoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// runLogged runs a program that changes something. Its output goes to a file in memory: with a pipe, the death of
// strake-node would kill it half way, at its next message.
func runLogged(cmd *exec.Cmd) error {
	log, err := memoryFile("output")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); err != nil {
		const most = 64 << 10
		size, _ := log.Seek(0, io.SeekCurrent)
		end, _ := io.ReadAll(io.NewSectionReader(log, max(0, size-most), most))
		return fmt.Errorf("%s: %w%s", cmd.Args[0], err, system.Tail(string(end)))
	}
	return nil
}

func run(ctx context.Context, name string, args ...string) error {
	return runLogged(system.Command(ctx, name, args...))
}

// runToEnd is for a program that damages a file system if it is stopped. No interrupt of the call reaches it.
func runToEnd(ctx context.Context, name string, args ...string) error {
	cmd := system.Command(context.WithoutCancel(ctx), name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return runLogged(cmd)
}
