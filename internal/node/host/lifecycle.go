package host

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/wait"
)

var (
	//go:embed settle.sh
	settleScript string
	//go:embed clean.sh
	cleanScript string
)

const (
	ownerFile     = Dir + "/owner"
	settleTimeout = 15 * time.Minute
)

// AwaitBoot waits until systemd has finished booting and cloud-init has ended. That sshd answers means neither.
func AwaitBoot(ctx context.Context, step *engine.Step, run remote.Runner) error {
	return settle(ctx, step, run, settleTimeout)
}

func settle(ctx context.Context, step *engine.Step, run remote.Runner, timeout time.Duration) error {
	var noted string
	return wait.Until(ctx, timeout, wait.Interval, func(context.Context) error {
		out, err := run.Run(ctx, remote.Command{Step: "wait for the boot to end", Script: settleScript})
		if err != nil {
			return wait.Final(err)
		}
		busy := strings.TrimRight(string(out), ": \n")
		if busy == "" {
			return nil
		}
		if busy != noted {
			step.Notef("%s", busy)
			noted = busy
		}
		return errors.New(busy)
	})
}

// Claim marks a host as a cluster's. It comes before any other change, and fails on a host of another cluster.
func Claim(ctx context.Context, run remote.Runner, owner Owner) error {
	mark, err := json.Marshal(owner)
	if err != nil {
		return err
	}
	// The mark begins with the cluster, so a node of the same cluster may take a new name.
	cluster, _, _ := strings.Cut(string(mark), `,"node":`)
	return runPart(ctx, run, "claim the host", "owner", fmt.Sprintf(
		`[[ ! -e %[1]s || $(<%[1]s) == %[2]s,* && ($(<%[1]s) != *'"id":'* || $(<%[1]s) == *%[4]s*) ]] ||
  fail "another cluster has claimed this host: $(<%[1]s)"
printf '%%s\n' %[3]s | replace_file %[1]s 644 0:0`,
		ownerFile, remote.Quote(cluster), remote.Quote(string(mark)), remote.Quote(`"id":"`+owner.ID+`"`)))
}

// Clean takes all that Strake put there off a host, apart from packages, accounts and data disks. The owner's mark goes
// last, so a Clean that was cut off can be finished.
func Clean(ctx context.Context, step *engine.Step, run remote.Runner) error {
	f, err := Observe(ctx, run)
	if err != nil {
		return err
	}
	for _, key := range f.removalOrder() {
		item := removal(cmp.Or(f.Owner.Node, f.Hostname), key, f.record(key), claims{})
		step.Notef("removing %s", item.Address)
		if err := item.Apply(ctx, step, run); err != nil {
			return err
		}
	}
	_, err = run.Run(ctx, remote.Command{Step: "remove Strake's files", Script: cleanScript})
	return err
}

// removalOrder puts each record before those that it needs.
func (f *Facts) removalOrder() []string {
	var order []string
	seen := map[string]bool{}
	var visit func(key string)
	visit = func(key string) {
		if !f.recorded(key) || seen[key] {
			return
		}
		seen[key] = true
		for _, need := range f.record(key).Needs {
			visit(need)
		}
		order = append(order, key)
	}
	// The host's name must resolve for sudo until the end.
	visit(hostsfileKey)
	for _, key := range slices.Sorted(maps.Keys(f.records)) {
		visit(key)
	}
	slices.Reverse(order)
	return order
}
