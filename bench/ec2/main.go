// Command ec2 measures Strake beside OpenTofu on one moto, and Strake at two sizes on the simulator. It needs Linux,
// and moto_server and tofu on PATH: run it under test/isolate.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/wait"
)

var (
	//go:embed cluster.yaml
	clusterFile string
	//go:embed main.tf
	tofuFile string
	//go:embed images.json
	images string
)

const machines = 100

type bench struct{ strake, file, dir string }

func main() {
	program := flag.String("strake", "bin/strake", "the program to measure")
	file := flag.String("file", "", "a cluster file with `count: 100`, in place of the built-in one")
	only := flag.String("only", "", "moto or scale")
	flag.Parse()
	if err := run(*program, *file, *only); err != nil {
		log.Fatal(err)
	}
}

func run(program, file, only string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := bench{file: clusterFile}
	if file != "" {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		b.file = string(data)
	}
	if b.strake, err = filepath.Abs(program); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "bench-ec2-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if only != "scale" {
		err = b.besideTofu(ctx)
	}
	if only != "moto" {
		err = errors.Join(err, b.scale(ctx))
	}
	return err
}

// folder returns a new folder that holds one file.
func (b bench) folder(name, content string) (string, error) {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)
}

func (b bench) strakeLife(ctx context.Context, count int, on cloud) (life, error) {
	dir, err := b.folder("cluster.yaml", strings.Replace(b.file, fmt.Sprint("count: ", machines), fmt.Sprint("count: ", count), 1))
	if err != nil {
		return life{}, err
	}
	return tool{b.strake, dir, on}.live(ctx, "apply --yes --until infrastructure", "plan --detailed-exitcode --until infrastructure", "destroy --yes")
}

func (b bench) tofuLife(ctx context.Context, on cloud) (life, error) {
	program, err := exec.LookPath("tofu")
	if err != nil {
		return life{}, err
	}
	dir, err := b.folder("main.tf", tofuFile)
	if err != nil {
		return life{}, err
	}
	on.env = append(on.env, fmt.Sprint("TF_VAR_machines=", machines))
	tofu := tool{program, dir, on}
	if _, err := tofu.run(ctx, "init -plugin-dir="+filepath.Join(filepath.Dir(program), "../plugins")); err != nil {
		return life{}, err
	}
	flags := fmt.Sprint(" -no-color -input=false -parallelism=", machines)
	return tofu.live(ctx, "apply -auto-approve"+flags, "plan -detailed-exitcode"+flags, "destroy -auto-approve"+flags)
}

func (b bench) besideTofu(ctx context.Context) error {
	dir, err := b.folder("images.json", images)
	if err != nil {
		return err
	}
	// The port is free, since test/isolate gives this a network of its own.
	address := &url.URL{Scheme: "http", Host: "127.0.0.1:5517"}
	env := []string{"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "AWS_EC2_METADATA_DISABLED=true"}
	motoCtx, end := context.WithCancel(ctx)
	defer end()
	moto := exec.CommandContext(motoCtx, "moto_server", "-H", address.Hostname(), "-p", address.Port())
	moto.Env = append([]string{"MOTO_AMIS_PATH=" + filepath.Join(dir, "images.json")}, env...)
	if err := moto.Start(); err != nil {
		return err
	}
	defer func() { end(); _ = moto.Wait() }()
	var count atomic.Int64
	forward := httputil.NewSingleHostReverseProxy(address)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		forward.ServeHTTP(w, r)
	}))
	defer counter.Close()
	on := cloud{append(env, "AWS_ENDPOINT_URL="+counter.URL), func() int { return int(count.Load()) }, moto.Process.Pid}

	// moto loads each service at its first call, which neither tool should pay for.
	if err := wait.Until(ctx, 5*time.Minute, time.Second, func(ctx context.Context) error {
		_, err := b.strakeLife(ctx, 1, on)
		return err
	}); err != nil {
		return err
	}
	// OpenTofu goes first: moto lists terminated instances for ever, which slows whoever comes second.
	theirs, err := b.tofuLife(ctx, on)
	if err != nil {
		return err
	}
	ours, err := b.strakeLife(ctx, machines, on)
	if err != nil {
		return err
	}
	show(fmt.Sprint(machines, " machines on moto"), "Strake", ours, "OpenTofu", theirs)
	return errors.Join(
		target("calls of apply", float64(ours[0].calls), 200),
		target("calls of an empty plan", float64(ours[1].calls), 30),
		target("time of an empty plan, to OpenTofu's", ours[1].time.Seconds()/theirs[1].time.Seconds(), 1.0/10),
		target("peak memory, to OpenTofu's", peak(ours)/peak(theirs), 1.0/8),
	)
}

func (b bench) scale(ctx context.Context) error {
	var lives [2]life
	for i, count := range []int{machines, 10 * machines} {
		box, err := sandbox.Start(ctx, sandbox.Options{})
		if err != nil {
			return err
		}
		box.Add(awssim.New(box))
		lives[i], err = b.strakeLife(ctx, count, cloud{box.Environ(nil), func() int { return len(box.Calls()) }, os.Getpid()})
		if err = errors.Join(err, box.Close()); err != nil {
			return err
		}
	}
	small, large := lives[0], lives[1]
	show("Strake on the simulator", "1,000", large, "100", small)
	var errs []error
	for i, phase := range phases {
		errs = append(errs, target("growth of the time of "+phase, large[i].time.Seconds()/small[i].time.Seconds(), 10))
	}
	return errors.Join(append(errs, target("growth of peak memory", peak(large)/peak(small), 10))...)
}

func peak(l life) float64 { return float64(max(l[0].bytes, l[1].bytes, l[2].bytes)) }

func show(title, name string, l life, otherName string, other life) {
	fmt.Printf("\n%s (%s / %s)\n\n| Phase | Seconds | CPU time (s) | Calls | Peak MiB |\n| --- | --: | --: | --: | --: |\n", title, name, otherName)
	for i, phase := range phases {
		a, b := l[i], other[i]
		fmt.Printf("| %s | %.2f / %.2f | %.2f / %.2f | %d / %d | %d / %d |\n",
			phase, a.time.Seconds(), b.time.Seconds(), a.work.Seconds(), b.work.Seconds(), a.calls, b.calls, a.bytes>>20, b.bytes>>20)
	}
	fmt.Println()
}

func target(what string, got, most float64) error {
	fmt.Printf("%s: %.3g (at most %.3g)\n", what, got, most)
	if got > most {
		return fmt.Errorf("the target for the %s is missed", what)
	}
	return nil
}
