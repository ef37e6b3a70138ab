package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// AllLines as LogsRequest.Lines sets no limit.
	AllLines = -1
	// longestLine is where a line is cut.
	longestLine = 1 << 20
	// toTheSecond is the form of a time in UTC that every log here begins its own with, and that sorts as text.
	toTheSecond = "2006-01-02T15:04:05"
)

// LogsRequest chooses the lines of one log.
type LogsRequest struct {
	// Name is a unit, a container in kube-system, audit or kubeadm. Without one, the log is the whole journal.
	Name string
	// Lines is how many of the last to show.
	Lines int
	// Since leaves out older lines, and so does Last, which goes by the node's own clock.
	Since  time.Time
	Last   time.Duration
	Follow bool
}

var logName = regexp.MustCompile(`^(?:[A-Za-z0-9_][A-Za-z0-9:_.@\\-]{0,254})?$`)

// Check refuses a name that journalctl would take for a pattern or a path.
func (r LogsRequest) Check() error {
	if !logName.MatchString(r.Name) {
		return fmt.Errorf("%q is not the name of a unit or a static pod, such as kubelet or etcd", r.Name)
	}
	return nil
}

func logs(ctx context.Context, call *rpc.Call, r LogsRequest) (rpc.None, error) {
	if err := r.Check(); err != nil {
		return rpc.None{}, err
	}
	if r.Last > 0 {
		r.Since = time.Now().Add(-r.Last)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.Follow {
		// A call outlives its connection, and this one would never end.
		go func() {
			_, _ = io.Copy(io.Discard, call.Stream)
			cancel()
		}()
	}
	return rpc.None{}, r.read(ctx, func(line string) { call.Notef("%s", line) })
}

func (r LogsRequest) read(ctx context.Context, show func(string)) error {
	switch log := containerLog(r.Name); {
	case r.Name == "":
		return r.readJournal(ctx, show)
	case r.Name == "audit" && len(auditLog.files()) == 0:
		return errors.New("there is no audit log in " + auditDir + ": a control plane has one if kubernetes.apiServer.audit is on")
	case r.Name == "audit":
		return auditLog.read(ctx, r, show)
	case r.Name == "kubeadm" && len(kubeadmLog.files()) == 0:
		return errors.New("kubeadm has not run here yet")
	case r.Name == "kubeadm":
		return kubeadmLog.read(ctx, r, show)
	case len(log.files()) > 0:
		return log.read(ctx, r, show)
	case system.Exists(manifestDir + "/" + r.Name + ".yaml"):
		return fmt.Errorf("the static pod %s has no log, so it has not started: the log of kubelet may say why", r.Name)
	case !knownUnit(ctx, r.Name):
		return fmt.Errorf("there is no unit or static pod %q here; try kubelet or containerd, or leave the name out for the whole journal", r.Name)
	}
	return r.readJournal(ctx, show, "--unit="+r.Name)
}

// knownUnit also knows a unit that is gone and has left lines behind.
func knownUnit(ctx context.Context, name string) bool {
	if state, _ := system.Run(ctx, "systemctl", "show", "--property=LoadState", "--value", "--", name); string(state) != "not-found\n" {
		return true
	}
	last, _ := system.Run(ctx, "journalctl", "--quiet", "--lines=1", "--unit="+name)
	return len(last) > 0
}

func (r LogsRequest) readJournal(ctx context.Context, show func(string), matches ...string) error {
	args := append([]string{"--no-pager", "--quiet", "--all", "--utc", "--output=short-iso-precise"}, matches...)
	switch {
	case r.Lines != AllLines:
		// Given --since as well, some versions show the first lines after it and not the last.
		args = append(args, "--lines="+strconv.Itoa(r.Lines))
	case !r.Since.IsZero():
		args = append(args, "--no-tail", fmt.Sprintf("--since=@%d", max(0, r.Since.Unix())))
	default:
		args = append(args, "--no-tail")
	}
	if r.Follow {
		args = append(args, "--follow")
	}
	reader, writer := io.Pipe()
	go func() {
		cmd := system.Command(ctx, "journalctl", args...)
		cmd.Stdout = writer
		_, err := system.Output(cmd)
		writer.CloseWithError(err)
	}()
	since, reached := r.Since.UTC().Format(toTheSecond), r.Since.IsZero()
	_, err := eachLine(reader, func(line string) {
		// An entry's further lines begin with spaces, and so go with its first.
		if reached = reached || line >= since; reached {
			show(line)
		}
	})
	return err
}

// eachLine returns how many bytes the whole lines had, so that the rest can be read again once it is one.
func eachLine(from io.Reader, show func(string)) (int64, error) {
	var line strings.Builder
	var whole, read int64
	for in := bufio.NewReader(from); ; {
		part, err := in.ReadSlice('\n')
		if read += int64(len(part)); line.Len() < longestLine {
			line.Write(part)
		}
		switch {
		case err == nil:
			show(strings.TrimSuffix(line.String(), "\n"))
			line.Reset()
			whole = read
		case errors.Is(err, io.EOF):
			return whole, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return whole, err
		}
	}
}
