package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/node/stage/imagearchive/archivetest"
	"github.com/strake-k8s/strake/test/lab"
)

const (
	benchImage = "docker.io/library/bench:v1"
	// removeImage also removes the name that the kubelet's side of containerd gives an image, so that no layer stays.
	removeImage = `names=$(ctr -n k8s.io images ls | awk -v ref=` + benchImage + ` '{ of[$1] = $3 } END { for (n in of) if (ref in of && of[n] == of[ref]) print n }')
[ -z "$names" ] || ctr -n k8s.io images rm --sync $names; sync`
)

// load times putting one image on five nodes that have none of it. It then changes the image's last layer.
func (b bench) load(ctx context.Context) error {
	return b.with(ctx, "examples/local.yaml", func(l lab.Lab) error {
		if err := l.Edit("count: 2", "count: 4"); err != nil {
			return err
		}
		// The layers stand for a base, a runtime, libraries and the program.
		var layers [][]byte
		for _, percent := range []int{30, 40, 28, 2} {
			layers = append(layers, make([]byte, b.imageMB*percent*10_000))
			rand.Read(layers[len(layers)-1])
		}
		save := func() error {
			return os.WriteFile(l.Path("image.tar"), archivetest.Docker(benchImage, runtime.GOARCH, layers...), 0o600)
		}
		if err := errors.Join(save(), applyToFinish(ctx, l)); err != nil {
			return err
		}
		c, err := reach(ctx, l)
		if err != nil {
			return err
		}
		fresh := func(name string, work func() error) side {
			return side{name, func() (cost, error) {
				if err := c.onEach(ctx, removeImage, os.DevNull); err != nil {
					return cost{}, err
				}
				return timed(work)
			}}
		}
		err = b.compare(
			fresh("ctr over SSH", func() error { return c.onEach(ctx, "ctr -n k8s.io images import -", l.Path("image.tar")) }),
			fresh("strake load", func() error { _, err := strakeLoad(ctx, l, len(layers)); return err }))
		if err != nil {
			return err
		}
		changed := layers[len(layers)-1]
		rand.Read(changed)
		if err := save(); err != nil {
			return err
		}
		var sent int64
		took, err := timed(func() (err error) { sent, err = strakeLoad(ctx, l, 1); return err })
		if err == nil {
			fmt.Printf("  after a change to a layer of %d bytes: %d bytes to each node, in %.1fs\n", len(changed), sent, took.wall.Seconds())
		}
		return err
	})
}

// onEach runs a script on each node in turn, with a file as its input.
func (b baseline) onEach(ctx context.Context, script, input string) error {
	for _, node := range slices.Concat(b.planes, b.workers) {
		file, err := os.Open(input)
		if err != nil {
			return err
		}
		ssh := b.OpenSSH(ctx, b.file.Name, node.Address, script)
		ssh.Stdin = file
		_, err = lab.Output(ssh)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// strakeLoad returns the most that a node was sent. It fails unless each was sent that many layers.
func strakeLoad(ctx context.Context, l lab.Lab, layers int) (sent int64, err error) {
	output, err := l.Run(ctx, "load", "image.tar", "-o", "json")
	if err != nil {
		return 0, err
	}
	var report struct{ Nodes []cluster.NodeLoad }
	err = json.Unmarshal([]byte(output), &report)
	for _, node := range report.Nodes {
		if sent = max(sent, node.BytesSent); node.LayersSent != layers {
			return 0, fmt.Errorf("%s was sent %d layers, and should have lacked %d", node.Name, node.LayersSent, layers)
		}
	}
	return sent, err
}
