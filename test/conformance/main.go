// Conformance runs Kubernetes' own conformance and NetworkPolicy specs on a new local cluster, under test/with-mirror.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/strake-k8s/strake/test/lab"
)

type options struct {
	strake, file, suite, reports, focus string
	procs                               int
}

func main() {
	var o options
	flag.StringVar(&o.strake, "strake", "bin/strake", "the program")
	flag.StringVar(&o.file, "f", "test/conformance/cluster.yaml", "the cluster file")
	flag.StringVar(&o.suite, "suite", "", "the folder of ginkgo, e2e.test and kubectl")
	flag.StringVar(&o.reports, "reports", "bin/conformance-reports", "the folder for the log and the reports")
	flag.StringVar(&o.focus, "focus", "", "run only the specs that match this regular expression; the others count as skipped")
	flag.IntVar(&o.procs, "procs", 12, "how many specs run at a time, apart from the serial ones")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	result, err := o.run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	if result != nil {
		fmt.Print(result.summary(o.focus == ""))
	}
	if err != nil || result.failed() || o.focus == "" && len(result.skipped) > 0 {
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) (r *result, err error) {
	if os.Getenv("STRAKE_MIRROR") == "" {
		return nil, errors.New("there is no mirror: run this with `make conformance`")
	}
	if o.reports, err = filepath.Abs(o.reports); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.reports, 0o755); err != nil {
		return nil, err
	}
	err = lab.With(ctx, o.strake, o.file, func(l lab.Lab) error {
		fmt.Println("Making the cluster")
		if _, err := l.Run(ctx, "apply", "--yes"); err != nil {
			return err
		}
		if err := l.FetchKubeconfig(ctx); err != nil {
			return err
		}
		r = &result{}
		var errs []error
		for _, p := range passes() {
			report := filepath.Join(o.reports, p.name+".json")
			if err := os.RemoveAll(report); err != nil {
				return err
			}
			ran := o.ginkgo(ctx, l, p, report)
			if err := r.read(report, p); err != nil || !r.failed() {
				errs = append(errs, ran, err)
			}
		}
		if len(r.passed)+len(r.failures) == 0 {
			errs = append(errs, errors.New("no spec ran"))
		}
		return errors.Join(errs...)
	})
	return r, err
}

// ginkgo gives each spec one try.
func (o options) ginkgo(ctx context.Context, l lab.Lab, p pass, report string) error {
	log, err := os.Create(filepath.Join(o.reports, p.name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	fmt.Println("Running the", p.name, "specs, with their output in", log.Name())
	command := exec.CommandContext(ctx, filepath.Join(o.suite, "ginkgo"), "--no-color", "--silence-skips", "--timeout=3h",
		fmt.Sprint("--procs=", max(1, o.procs/p.weight)), "--label-filter="+p.filter(), "--focus="+o.focus,
		"--output-dir="+o.reports, "--json-report="+filepath.Base(report), "--junit-report="+p.name+".xml",
		filepath.Join(o.suite, "e2e.test"), "--",
		"--kubeconfig="+l.Path("kubeconfig"), "--kubectl-path="+filepath.Join(o.suite, "kubectl"), "--provider=skeleton", "--disable-log-dump")
	command.Env = append(os.Environ(), "HOME="+l.Dir)
	command.Stdout, command.Stderr = log, log
	// Ginkgo passes no signal on to the processes that run the specs. Their cluster is about to go, so none needs to clean up.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command.Run()
}
