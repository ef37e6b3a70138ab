package remote

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func TestShellJoinsWordsAndReturnsTheStatus(t *testing.T) {
	t.Parallel()
	conn := open(t, Options{}, targetOf(sshd.Start(t, sshd.Options{}), sshd.Admin))
	var out, errOut bytes.Buffer
	status, err := conn.Shell(t.Context(), []string{"id", "-un;", "cat; tty", ">&2;", "exit", "7"}, strings.NewReader("in"), &out, &errOut)
	testenv.Must(t, err)
	equal(t, status, 7)
	equal(t, out.String(), "admin\nin")
	equal(t, errOut.String(), "not a tty\n")

	status, err = conn.Shell(t.Context(), nil, strings.NewReader("exit 3\n"), &out, &out)
	testenv.Must(t, err)
	equal(t, status, 3)
}

func TestShellOnATerminalHasAPtyThatFollowsItsSize(t *testing.T) {
	t.Parallel()
	conn := open(t, Options{}, targetOf(sshd.Start(t, sshd.Options{}), sshd.Admin))
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testenv.Must(t, err)
	defer user.Close()
	fd := int(user.Fd())
	testenv.Must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	testenv.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testenv.Must(t, err)
	defer terminal.Close()
	testenv.Must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 30, Col: 100}))
	before, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	testenv.Must(t, err)

	ended := make(chan int)
	go func() {
		status, err := conn.Shell(t.Context(), []string{
			`stty size; while [ "$(stty size)" = "30 100" ]; do sleep 0.02; done; stty size; read -r n; exit "$n"`,
		}, terminal, terminal, terminal)
		equal(t, err, nil)
		ended <- status
	}()
	screen := bufio.NewScanner(user)
	screen.Scan()
	equal(t, screen.Text(), "30 100")
	testenv.Must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 132}))
	testenv.Must(t, syscall.Kill(os.Getpid(), syscall.SIGWINCH))
	screen.Scan()
	equal(t, screen.Text(), "50 132")
	_, err = user.WriteString("5\r")
	testenv.Must(t, err)
	equal(t, <-ended, 5)
	after, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	testenv.Must(t, err)
	equal(t, *after, *before)

	// Output that is redirected stays as it is.
	var out bytes.Buffer
	_, err = conn.Shell(t.Context(), []string{"echo", "a"}, terminal, &out, terminal)
	testenv.Must(t, err)
	equal(t, out.String(), "a\n")
}
