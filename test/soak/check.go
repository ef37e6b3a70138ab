package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// keepWriting writes through whichever control plane the kubeconfig names, until stop is called.
func (s *soak) keepWriting(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
			name := fmt.Sprint("write-", time.Now().UnixMilli())
			if _, err := s.Kubectl(ctx, "create", "configmap", name, "--request-timeout=2s"); err == nil {
				s.written = append(s.written, name)
			}
		}
	}()
	return func() { cancel(); <-ended }
}

func (s *soak) check(ctx context.Context) error {
	if _, err := s.Run(ctx, "plan", "--detailed-exitcode"); err != nil {
		return err
	}
	if _, err := s.Run(ctx, "verify"); err != nil {
		return err
	}
	names := func(kind string, flags ...string) ([]string, error) {
		output, err := s.Kubectl(ctx, append([]string{"get", kind, "-o", "jsonpath={.items[*].metadata.name}"}, flags...)...)
		return strings.Fields(output), err
	}
	kept, err := names("configmaps")
	if err != nil {
		return err
	}
	for _, name := range s.written {
		if !slices.Contains(kept, name) {
			return fmt.Errorf("the acknowledged write %s is lost", name)
		}
	}
	want := s.file.nodes()
	if nodes, err := names("nodes", "--field-selector", "spec.unschedulable=false"); err != nil || !slices.Equal(nodes, want) {
		return fmt.Errorf("the Nodes that take pods are %v, and not %v: %w", nodes, want, err)
	}
	all, err := names("nodes")
	if err != nil {
		return err
	}
	// A machine has a record and a folder.
	machines, err := filepath.Glob(s.Path("machines", "soak", "machines", "*"))
	if err != nil {
		return err
	}
	members, err := s.EtcdMembers(ctx, want[0])
	if err != nil {
		return err
	}
	if len(all) != len(want) || len(machines) != 2*len(want) || len(members) != s.file.planes {
		return fmt.Errorf("the nodes do not match: the Nodes are %v, the machines %v, and etcd's members %v", all, machines, members)
	}
	return nil
}
