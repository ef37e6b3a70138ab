package faults

import (
	"context"
	"fmt"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster"
)

// eachRebootedOnce is a command that also fails unless every machine has then been rebooted once.
func eachRebootedOnce(do command) command {
	return func(ctx context.Context, tr *trial, c *cluster.Cluster) error {
		if err := do(ctx, tr, c); err != nil {
			return err
		}
		for node, count := range tr.Reboots() {
			if count != 1 {
				return fmt.Errorf("%s was rebooted %d times", node, count)
			}
		}
		return nil
	}
}

func rebootIfRequired(ctx context.Context, _ *trial, c *cluster.Cluster) error {
	plan, err := c.PlanReboot(ctx, cluster.RebootRequest{All: true, IfRequired: true})
	if err != nil {
		return err
	}
	return carryOut(ctx, plan)
}

func TestReboot(t *testing.T) {
	for _, s := range []scenario{
		{name: "one control plane", from: small, everyCall: true},
		{name: "three control planes", from: large},
		{name: "two workers at a time", from: twoAtATime(v136), maxDown: 2},
	} {
		s.to, s.before, s.command = s.from, func(tr *trial) { tr.RequireReboot() }, eachRebootedOnce(rebootIfRequired)
		s.test(t)
	}
}

func TestDisruptiveService(t *testing.T) {
	with := func(script, nodes string) string {
		return file(v136+", defaults: {services: {patch: {script: "+script+", disruptive: true}}}", nodes)
	}
	const one, three = "cp-1 w-1", "cp-1 cp-2 cp-3 w-1 w-2"
	once := eachRebootedOnce(apply)
	scenario{name: "with no reboot", from: large, to: with("upgrade", three)}.test(t)
	scenario{name: "that reboots one control plane", from: small, to: with("reboot", one), command: once}.test(t)
	scenario{name: "that reboots three control planes", from: large, to: with("reboot", three), command: once}.test(t)
	scenario{name: "that reboots new machines", to: with("reboot", one), command: once}.test(t)
}
