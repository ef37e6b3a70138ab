package disk_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/strake-k8s/strake/internal/node/disk/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
)

// dieAtVariable holds the number of the write before which strake-node is killed.
const dieAtVariable = "STRAKE_TEST_DIE_AT"

// TestMain lets the test's own program stand in for strake-node.
func TestMain(m *testing.M) {
	var err error
	switch writes, _ := strconv.Atoi(os.Getenv(dieAtVariable)); {
	case slices.Equal(os.Args[1:], []string{agent.GuardCommand}):
		err = agent.RestoreGuards(context.Background(), nil)
	case writes > 0:
		err = rpc.Server(agent.Handlers(sandboxed.Systemd{})).Serve(context.Background(), os.Stdin, &dying{writes})
	default:
		sandboxed.Main(m, agent.Handlers)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// dying is the output of strake-node. It counts the notes that come before each write, and kills the process at the last.
type dying struct{ left int }

func (d *dying) Write(message []byte) (int, error) {
	if bytes.HasPrefix(message, []byte(`{"note":`)) {
		if d.left--; d.left == 0 {
			return 0, syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}
	return os.Stdout.Write(message)
}
