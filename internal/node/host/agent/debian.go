package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/strake-k8s/strake/internal/node/system"
)

// debian is Debian and Ubuntu: dpkg and apt.
type debian struct{}

func (debian) Installed(ctx context.Context) (names []string, err error) {
	if !resolves("/var/lib/dpkg/status") {
		return nil, nil
	}
	out, err := system.Run(ctx, "dpkg-query", "--show", `--showformat=${db:Status-Status}\t${Package},${Provides}\n`)
	for line := range strings.Lines(string(out)) {
		rest, installed := strings.CutPrefix(line, "installed\t")
		// What a package provides is how Docker's containerd.io stands for containerd and runc.
		for provided := range strings.SplitSeq(rest, ",") {
			if name, _, _ := strings.Cut(strings.TrimSpace(provided), " "); installed && name != "" {
				names = append(names, name)
			}
		}
	}
	return names, err
}

func (debian) Install(ctx context.Context, in Installation) (Attempt, error) {
	attempt := Attempt{Updated: in.Updated}
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	locked, unlock, err := system.Lock(brief, runDir+"/apt.lock")
	if errors.Is(err, syscall.EWOULDBLOCK) {
		attempt.Busy = "another of Strake's steps is installing packages"
		return attempt, nil
	}
	if err != nil {
		return attempt, err
	}
	defer unlock()
	locked = context.WithoutCancel(locked)

	apt := slices.Concat(strings.Fields("apt-get --quiet --yes -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=0 -o Acquire::Retries=3 "+
		"-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold"), in.Options)
	install := slices.Concat(apt, []string{"--no-remove", "--no-install-recommends", "install"})
	var logs string
	// run does nothing once a lock was found held. Other failures before the last command may not matter: that will tell.
	run := func(command []string, more ...string) {
		if attempt.Busy != "" {
			return
		}
		var log string
		if log, err = runDetached(locked, in.Environment, slices.Concat(command, more)); err != nil {
			attempt.Busy = lockHolder(log)
		}
		logs += log
	}
	if !in.Updated {
		run(apt, "update")
		attempt.Updated = attempt.Busy == ""
	}
	if audit, _ := system.Run(locked, "dpkg", "--audit"); len(audit) > 0 || len(glob("/var/lib/dpkg/updates/*")) > 0 {
		run(strings.Fields("dpkg --force-confdef --force-confold --configure --pending"))
		run(install, "--fix-broken")
	}
	if run(append(install, "--"), in.Packages...); err != nil && attempt.Busy == "" {
		return attempt, fmt.Errorf("apt-get: %w%s", err, system.Tail(logs))
	}
	return attempt, nil
}

// runDetached runs a program in a session of its own and with none of our streams, so dpkg finishes whatever becomes of us.
func runDetached(ctx context.Context, environment, command []string) (string, error) {
	return capture(func(log *os.File) error {
		cmd := system.Command(ctx, command[0], command[1:]...)
		cmd.Env = slices.Concat(os.Environ(), environment,
			[]string{"DEBIAN_FRONTEND=noninteractive", "APT_LISTCHANGES_FRONTEND=none", "NEEDRESTART_SUSPEND=1"})
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
		return cmd.Run()
	})
}

// lockHolder finds a complaint of apt or dpkg about a lock.
func lockHolder(log string) string {
	holder := regexp.MustCompile(`Could not get lock [^[:cntrl:]]*|lock (was|is) locked by [^[:cntrl:]]*`).FindString(log)
	// dpkg gives only the holder's number.
	if pid := regexp.MustCompile(`pid (\d+)$`).FindStringSubmatch(holder); pid != nil {
		return fmt.Sprintf("dpkg's %s (%s)", holder, line("/proc/"+pid[1]+"/comm"))
	}
	return holder
}
