package main

import (
	"context"
	"fmt"

	"github.com/strake-k8s/strake/test/lab"
)

// create times the creation of a cluster, starting with no machines.
func (b bench) create(ctx context.Context, file string) error {
	fresh := func(name string, create func(context.Context, lab.Lab) error) side {
		return side{name, func() (took cost, err error) {
			err = b.with(ctx, file, func(l lab.Lab) error {
				took, err = timed(func() error { return create(ctx, l) })
				return err
			})
			return took, err
		}}
	}
	return b.compare(fresh("kubeadm", createWithKubeadm), fresh("Strake", applyToFinish))
}

// workers times adding workers to one cluster. Removing them again is not timed.
func (b bench) workers(ctx context.Context) error {
	return b.with(ctx, "examples/local.yaml", func(l lab.Lab) error {
		if err := applyToFinish(ctx, l); err != nil {
			return err
		}
		add := func(n int) side {
			return side{fmt.Sprint("add ", n), func() (cost, error) {
				few, many := "count: 2", fmt.Sprint("count: ", 2+n)
				if err := l.Edit(few, many); err != nil {
					return cost{}, err
				}
				took, err := timed(func() error { return applyToFinish(ctx, l) })
				if err == nil {
					err = l.Edit(many, few)
				}
				if err == nil {
					err = apply(ctx, l)
				}
				return took, err
			}}
		}
		return b.compare(add(1), add(3))
	})
}

// plan compares an empty plan with the least that OpenSSH can do on one node.
func (b bench) plan(ctx context.Context) error {
	return b.with(ctx, "examples/local-ha.yaml", func(l lab.Lab) error {
		if err := applyToFinish(ctx, l); err != nil {
			return err
		}
		c, err := reach(ctx, l)
		if err != nil {
			return err
		}
		run := func(name string, work func() (string, error)) side {
			return side{name, func() (cost, error) {
				return timed(func() error { _, err := work(); return err })
			}}
		}
		return b.compare(
			run("ssh true", func() (string, error) { return lab.Output(l.OpenSSH(ctx, c.file.Name, c.workers[0].Address, "true")) }),
			run("empty plan", func() (string, error) { return l.Run(ctx, "plan", "--detailed-exitcode") }))
	})
}

// with runs work in a lab whose file has the built-in add-ons off, since stock kubeadm installs none.
func (b bench) with(ctx context.Context, file string, work func(lab.Lab) error) error {
	return lab.With(ctx, b.strake, file, func(l lab.Lab) error {
		if err := l.TurnOff("storage", "metrics", "loadBalancer"); err != nil {
			return err
		}
		return work(l)
	})
}
