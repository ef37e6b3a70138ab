// Mirror stands for the servers that a bundle comes from, on a computer that reaches none of them. It builds their
// programs from the Go modules pinned in the folder modules, and serves them under upstream's own paths.
//
//	mirror build [PART...]   a minor version such as 1.37, suite or aws; all of them by default
//	mirror run COMMAND...    serve while the command runs; test/with-mirror gives it the namespace for that
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

func main() {
	source := flag.String("source", "test/mirror", "the `folder` of this program's source")
	dir := flag.String("dir", "", "the `folder` that holds the mirror")
	flag.Parse()

	err := errors.New("usage: mirror -dir FOLDER build [PART...] | run COMMAND [ARGUMENT...]")
	switch args := flag.Args(); {
	case *dir == "":
	case len(args) > 0 && args[0] == "build":
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = build(ctx, *source, store(*dir), args[1:])
		stop()
	case len(args) > 1 && args[0] == "run":
		err = run(store(*dir), args[1:])
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			os.Exit(exitCode(exit))
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mirror:", err)
		os.Exit(1)
	}
}

// exitCode is what a shell would report.
func exitCode(exit *exec.ExitError) int {
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return exit.ExitCode()
}
