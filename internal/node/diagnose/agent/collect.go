package agent

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	collectedLines = 2000
	largestFile    = 512 << 10
	// readTimeout ends one command that hangs, as df does on a dead mount.
	readTimeout = 20 * time.Second
)

// File is one that was collected. It may have both content and a problem.
type File struct {
	Name, Content string
	// Manifest says that Content is a pod's.
	Manifest bool
	// Problem says why it could not be read, or not to its end.
	Problem string
}

// source is one thing to collect. The list in sources is all that ever leaves a node for a support archive.
type source struct {
	name     string
	manifest bool
	read     func(ctx context.Context, show func(string)) error
}

func sources() []source {
	last := LogsRequest{Lines: collectedLines}
	journal := func(name, match string) source {
		return source{name: "journal/" + name + ".log", read: func(ctx context.Context, show func(string)) error {
			return last.readJournal(ctx, show, match)
		}}
	}
	log := func(name string, log fileLog) source {
		return source{name: name, read: func(ctx context.Context, show func(string)) error { return log.read(ctx, last, show) }}
	}
	all := []source{
		journal("kubelet", "--unit=kubelet.service"), journal("containerd", "--unit=containerd.service"),
		journal("strake", "--unit=strake-*"), journal("kernel", "--dmesg"), log("kubeadm.log", kubeadmLog),
		command("os-release", "cat", "/etc/os-release"), command("kernel", "uname", "-a"), command("uptime", "cat", "/proc/uptime", "/proc/loadavg"),
		command("clock", "date", "--utc", "--iso-8601=seconds"), command("memory", "cat", "/proc/meminfo"),
		command("kubelet-version", "kubelet", "--version"), command("containerd-version", "containerd", "--version"),
		// A unit's description may be its command line.
		command("units", "systemctl", "show", "--property=Id,ActiveState,SubState,Result,NRestarts,ActiveEnterTimestamp",
			"kubelet.service", "containerd.service", "strake-*"),
		command("disks", "lsblk", "--output=NAME,TYPE,SIZE,FSTYPE,RO,MOUNTPOINT"),
		command("disk-use", "df", "--local", "--human-readable", "--exclude-type=tmpfs", "--output=target,fstype,size,used,avail,pcent,ipcent"),
		command("addresses", "ip", "-details", "address"), command("routes", "ip", "route", "show", "table", "all"),
		command("routing-rules", "ip", "rule"), command("neighbours", "ip", "neighbour"), command("resolv.conf", "cat", "/etc/resolv.conf"),
		command("iptables", "iptables-save"), command("nftables", "nft", "list", "ruleset"),
		command("containers", "crictl", "ps", "--all"),
	}
	manifests, _ := filepath.Glob(manifestDir + "/*.yaml")
	for _, path := range manifests {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		all = append(all, source{name: "manifests/" + name + ".json", manifest: true, read: func(_ context.Context, show func(string)) error {
			content, err := os.ReadFile(path)
			show(string(content))
			return err
		}})
		// A static pod of the user's may print the files that it mounts.
		if name == "etcd" || name == "kube-apiserver" || name == "kube-controller-manager" || name == "kube-scheduler" {
			all = append(all, log("pods/"+name+".log", containerLog(name)))
		}
	}
	return all
}

func command(name, program string, args ...string) source {
	return source{name: name + ".txt", read: func(ctx context.Context, show func(string)) error {
		out, err := system.Run(ctx, program, args...)
		if len(out) > 0 {
			show(strings.TrimSuffix(string(out), "\n"))
		}
		return err
	}}
}

func collect(ctx context.Context, _ *rpc.Call, _ rpc.None) ([]File, error) {
	all := sources()
	files := make([]File, len(all))
	var group errgroup.Group
	group.SetLimit(4)
	for i, s := range all {
		group.Go(func() error {
			files[i] = s.collect(ctx)
			return nil
		})
	}
	return files, group.Wait()
}

func (s source) collect(ctx context.Context) File {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	// A program that waits for a dead disk cannot be killed, so it is left behind.
	done := make(chan File, 1)
	go func() {
		var text strings.Builder
		err := s.read(ctx, func(line string) { text.WriteString(line + "\n") })
		file := File{Name: s.name, Content: text.String(), Manifest: s.manifest}
		if excess := len(file.Content) - largestFile; excess > 0 {
			// Half a line may hold half a secret, which nothing would recognize.
			_, file.Content, _ = strings.Cut(file.Content[excess:], "\n")
			file.Problem = "only its end is here"
		}
		if err != nil {
			file.Problem = err.Error()
		}
		done <- file
	}()
	select {
	case file := <-done:
		return file
	case <-ctx.Done():
		return File{Name: s.name, Problem: "it was not read within " + readTimeout.String()}
	}
}
