package faults

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster"
)

// with adds settings under a file's kubernetes.
func with(file, settings string) string {
	return strings.Replace(file, "kubernetes: {", "kubernetes: {"+settings+", ", 1)
}

// endsWithKey runs a command, after which all Secrets are stored with one key whose name starts so, and no other is left.
func endsWithKey(do command, starts ...string) command {
	return func(ctx context.Context, tr *trial, c *cluster.Cluster) error {
		if err := do(ctx, tr, c); err != nil || ctx.Err() != nil {
			return err
		}
		tr.AwaitIdle()
		stored, held := tr.SecretsKeys()
		if len(stored) != 1 || !slices.Equal(stored, held) || !slices.Contains(starts, stored[0][:min(5, len(stored[0]))]) {
			tr.t.Errorf("Secrets are stored with %q and the machines hold %q, want just one of %q", stored, held, starts)
		}
		return nil
	}
}

func rotate(ctx context.Context, _ *trial, c *cluster.Cluster) error {
	plan, err := c.PlanRotation(ctx)
	if err != nil {
		return err
	}
	return carryOut(ctx, plan)
}

func TestEncryption(t *testing.T) {
	const on, off = "secretsEncryption: true", "secretsEncryption: false"
	three := file(v136, "cp-1 cp-2 cp-3")
	// A rotation that has ended before its reply was lost is followed by another.
	first, none, rotated := endsWithKey(apply, "key-1"), endsWithKey(apply, ""), endsWithKey(rotate, "key-2", "key-3")
	scenario{name: "on with one control plane", from: with(small, off), to: with(small, on), command: first}.test(t)
	scenario{name: "on with three", from: with(three, off), to: with(three, on), command: first}.test(t)
	scenario{name: "on while two join", from: with(small, off), to: with(file(v136, "cp-1 cp-2 cp-3 w-1"), on), command: first}.test(t)
	scenario{name: "off with one", from: small, to: with(small, off), command: none}.test(t)
	scenario{name: "off with three", from: three, to: with(three, off), command: none}.test(t)
	scenario{name: "rotated with one", from: small, to: small, command: rotated}.test(t)
	scenario{name: "rotated with three", from: three, to: three, command: rotated, everyCall: true}.test(t)
	scenario{name: "restored from before a rotation", from: small, to: small, command: endsWithKey(restore, "key-1"), before: func(tr *trial) {
		tr.mustRun("take a backup", small, takeBackup)
		tr.mustRun("rotate", small, rotate)
	}}.test(t)
	scenario{name: "restored from before it was turned off", from: small, to: with(small, off), command: endsWithKey(restore, ""), before: func(tr *trial) {
		tr.mustRun("take a backup", small, takeBackup)
		tr.mustRun("turn it off", with(small, off), apply)
	}}.test(t)
}

func TestAFullEtcd(t *testing.T) {
	const higher = `kubeadm: {cluster: {etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "4294967296"}]}}}}`
	fill := func(data, history int64) func(*trial) { return func(tr *trial) { tr.FillEtcd(data, history) } }
	writes := func(ctx context.Context, tr *trial, c *cluster.Cluster) error {
		err := apply(ctx, tr, c)
		if err == nil && ctx.Err() == nil && tr.EtcdIsFull() {
			tr.t.Error("etcd is still full")
		}
		return err
	}
	scenario{name: "of old revisions", from: large, to: large, before: fill(0, 2<<30), command: writes}.test(t)
	scenario{name: "gets a higher quota on one", from: small, to: with(small, higher), before: fill(2<<30, 0), command: writes}.test(t)
	scenario{name: "gets a higher quota on three", from: large, to: with(large, higher), before: fill(2<<30, 0), command: writes}.test(t)
}
