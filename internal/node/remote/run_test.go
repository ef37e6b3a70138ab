package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func TestRunIsRootInBashWhateverTheAccount(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{})
	var every []byte
	for b := 1; b < 256; b++ {
		every = append(every, byte(b))
	}
	text := strings.Repeat(string(every)+"$(id) `id` é\n", 2000)
	for _, user := range []string{"root", sshd.Admin, sshd.Chatty} {
		t.Run(user, func(t *testing.T) {
			network := new(sshd.Network)
			conn := open(t, Options{Dial: network.Dial}, targetOf(server, user))
			equal(t, run(t, conn, `echo "$(id -u) $LC_ALL $PWD $(umask) ${n-} ${s-}$PATH"; cat`),
				"0 C / 0022  /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n")
			equal(t, run(t, conn, ""), "")

			var out bytes.Buffer
			returned, err := conn.Run(t.Context(), Command{
				Script: "printf %s " + Quote(text) + "; cat", Stdin: strings.NewReader("\x00in"), Stdout: &out,
			})
			testenv.Must(t, err)
			equal(t, len(returned), 0)
			equal(t, out.String() == text+"\x00in", true)

			for script, status := range map[string]int{"false; exit 0": 1, "(exit 3) | cat; exit 0": 3, "echo $nothing": 1} {
				_, err := conn.Run(t.Context(), Command{Script: script})
				equal(t, as[*ExitError](t, err).Status, status)
			}
			equal(t, network.Dials(server.Address()), 1)
		})
	}
}

func TestErrorNamesHostStepCauseAndLastLines(t *testing.T) {
	t.Parallel()
	conn := open(t, Options{}, targetOf(sshd.Start(t, sshd.Options{}), "root"))
	_, err := conn.Run(t.Context(), Command{Step: "install packages",
		Script: `echo on-stdout; seq 100000 >&2; printf '\033[2Jno space left\n' >&2; exit 100`})
	testenv.WantError(t, err, "node1: install packages: exit status 100\n  99987\n", "\n  100000\n  [2Jno space left")
	equal(t, strings.Contains(err.Error(), "on-stdout"), false)

	_, err = conn.Run(t.Context(), Command{Step: "write", Script: "echo \x00"})
	testenv.WantError(t, err, "node1: write: the script holds a NUL byte")
}

func TestAccountThatCannotWorkIsNamed(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{})
	for user, want := range map[string][]string{
		sshd.Asked:   {`node1: look: sudo wants a password from user "asked"`, "NOPASSWD"},
		sshd.NoLogin: {`user "jump" could not start bash`, "not available"},
	} {
		_, err := open(t, Options{}, targetOf(server, user)).Run(t.Context(), Command{Step: "look", Script: "true"})
		testenv.WantError(t, err, want...)
		isNot[*ExitError](t, err)
	}
}

func TestScriptCutShortIsNotRun(t *testing.T) {
	t.Parallel()
	conn := open(t, Options{}, targetOf(sshd.Start(t, sshd.Options{}), "root"))
	file := filepath.Join(t.TempDir(), "ran")
	script := ">" + file + "\n: more"
	whole := fmt.Sprintf("%d\n%s", len(script), script)
	send := func(text string) int {
		status, err := conn.Shell(t.Context(), []string{commandLine("root", patience)}, strings.NewReader(text), io.Discard, io.Discard)
		testenv.Must(t, err)
		return status
	}
	for _, length := range []int{0, 1, 3, len(whole) - 7, len(whole) - 6, len(whole) - 1} {
		equal(t, send(whole[:length]), 1)
		absent(t, file)
	}
	equal(t, send(whole), 0)
	run(t, conn, "test -e "+file)
}

func TestSecretsStayOutOfErrorsAndCommandLines(t *testing.T) {
	t.Parallel()
	const password = "p@ss/w0rd+planted?"
	redactor := &secret.Redactor{}
	redactor.Add(password)
	server := sshd.Start(t, sshd.Options{Config: []string{"LogLevel DEBUG3"}})
	conn := open(t, Options{Redactor: redactor}, targetOf(server, sshd.Admin))
	key := sshd.NewKey(t).PEM
	forms := []string{password, url.QueryEscape(password), base64.RawStdEncoding.EncodeToString([]byte(password)),
		"abcdef.0123456789abcdef", strings.Split(string(key), "\n")[3]}

	var processes bytes.Buffer
	_, err := conn.Run(t.Context(), Command{
		Step: "join with " + password, Stdin: bytes.NewReader(key), Stdout: &processes,
		// The secrets come in two writes each, and the key's first line is further back than what is shown.
		Script: `cat /proc/[0-9]*/{cmdline,environ} || true; cat >&2; seq 6 >&2
			for word in ` + Quote(forms[:4]...) + `; do printf %s "${word::5}"; sleep 0.01; echo "${word:5}"; done >&2
			echo "last words" >&2; exit 1`,
	})
	testenv.WantError(t, err, "node1: join with [redacted]", "last words")
	equal(t, strings.Contains(processes.String(), "sudo"), true)
	exit := as[*ExitError](t, err)
	_, unreadable := conn.Run(t.Context(), Command{Script: "cat", Stdin: iotest.ErrReader(errors.New("fetch " + password))})
	testenv.WantError(t, unreadable, "fetch [redacted]")
	for place, text := range map[string]string{
		"the error": fmt.Sprintf("%v %#v", err, *exit), "the processes": processes.String(), "sshd's log": server.Log(),
	} {
		for _, form := range forms {
			if strings.Contains(text, form) {
				t.Errorf("%s holds %q", place, form)
			}
		}
	}
}

func TestBulkTransferGoesBothWaysOverAESGCM(t *testing.T) {
	t.Parallel()
	conn := open(t, Options{}, targetOf(sshd.Start(t, sshd.Options{Config: []string{"RekeyLimit 64M"}}), sshd.Admin))
	sent, back := sha256.New(), sha256.New()
	data := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), 100<<20), sent)
	_, err := conn.Run(t.Context(), Command{Script: "cat", Stdin: data, Stdout: back})
	testenv.Must(t, err)
	equal(t, string(back.Sum(nil)), string(sent.Sum(nil)))
	equal(t, conn.link.client.Conn.(ssh.AlgorithmsConnMetadata).Algorithms().Write.Cipher, ssh.CipherAES128GCM)

	// A script need not read all of its input.
	out, err := conn.Run(t.Context(), Command{Script: "head -c 10 | wc -c", Stdin: rand.NewChaCha8([32]byte{})})
	testenv.Must(t, err)
	equal(t, string(out), "10\n")
}

// onOutput calls act when a script has printed something, and so has begun.
func onOutput(act func()) io.Writer { return writerFunc(func([]byte) { act() }) }

func TestCutConnectionFailsTheCommandAndTheNextRedials(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{})
	network := new(sshd.Network)
	conn := open(t, Options{Dial: network.Dial}, targetOf(server, "root"))
	_, err := conn.Run(t.Context(), Command{Step: "push the bundle", Stdin: rand.NewChaCha8([32]byte{}),
		Script: "head -c 1000000 | wc -c; cat >/dev/null", Stdout: onOutput(network.Cut)})
	is[*LostError](t, err)
	isNot[*ExitError](t, err)
	testenv.WantError(t, err, "node1: push the bundle: the SSH connection was lost")
	equal(t, run(t, conn, "echo back"), "back\n")
	equal(t, network.Dials(server.Address()), 2)

	network.Cut()
	equal(t, run(t, conn, "echo again"), "again\n")

	_, err = conn.Run(t.Context(), Command{Step: "wait", Script: "echo; sleep 600", Stdout: onOutput(server.Stop)})
	is[*LostError](t, err)
	_, err = conn.Run(t.Context(), Command{Step: "look", Script: "true"})
	is[*UnreachableError](t, err)
	testenv.WantError(t, err, "node1: look: ", "connection refused")
}

func TestKeepAlivesTellADeadPeerFromAQuietOne(t *testing.T) {
	t.Parallel()
	network := new(sshd.Network)
	conn := open(t, Options{Dial: network.Dial, KeepAlive: 750 * time.Millisecond}, targetOf(sshd.Start(t, sshd.Options{}), "root"))
	_, err := conn.Run(t.Context(), Command{Step: "wait", Script: "sleep 4; echo quiet >&2; sleep 0.2; echo; sleep 600",
		Stdout: onOutput(network.Silence)})
	is[*LostError](t, err)
	testenv.WantError(t, err, "no answer for 3s", "quiet")

	// One that died while idle is replaced before anything runs.
	run(t, conn, "true")
	network.Silence()
	equal(t, run(t, conn, "echo back"), "back\n")
}

func TestScriptIsStoppedWhenItsRunEnds(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{})
	for _, user := range []string{"root", sshd.Admin} {
		conn := open(t, Options{}, targetOf(server, user))
		gone := func() {
			t.Helper()
			eventually(t, func(ctx context.Context) error {
				_, err := conn.Run(ctx, Command{Script: "! grep -qx sleep /proc/[0-9]*/comm"})
				return err
			})
		}
		_, err := conn.Run(t.Context(), Command{Step: "wait", Script: "sleep 600", Timeout: 300 * time.Millisecond})
		testenv.WantError(t, err, "node1: wait: it did not end within 300ms")
		equal(t, errors.Is(err, context.DeadlineExceeded), true)
		gone()

		ctx, cancel := context.WithCancel(t.Context())
		_, err = conn.Run(ctx, Command{Script: "echo; sleep 600 | cat", Stdout: onOutput(cancel)})
		cancel()
		equal(t, errors.Is(err, context.Canceled), true)
		gone()

		// Input that cannot be read must not look like input that has ended.
		file := filepath.Join(t.TempDir(), "whole")
		reader, writer := io.Pipe()
		_, err = conn.Run(t.Context(), Command{Script: "echo; cat; sleep 0.1; >" + file, Stdin: reader,
			Stdout: onOutput(func() { writer.CloseWithError(errors.New("bad sector")) })})
		testenv.WantError(t, err, "read its input: bad sector")
		gone()
		absent(t, file)

		reader, writer = io.Pipe()
		reader.CloseWithError(errors.New("disk full"))
		_, err = conn.Run(t.Context(), Command{Script: "yes", Stdout: writer})
		testenv.WantError(t, err, "write its output: disk full")
	}
}

func TestMachineEnforcesTheDeadlineItself(t *testing.T) {
	t.Parallel()
	conn := open(t, Options{}, targetOf(sshd.Start(t, sshd.Options{}), sshd.Admin))
	status, err := conn.Shell(t.Context(), []string{commandLine(sshd.Admin, 0)}, strings.NewReader("9\nsleep 600"), io.Discard, io.Discard)
	testenv.Must(t, err)
	equal(t, status, 124)
}

// Where more shells are installed, the line is tried in those too.
func TestCommandLineSuitsEveryLoginShell(t *testing.T) {
	equal(t, strings.ContainsAny(loader, "'\\!\n"), false)
	testenv.Program(t, "timeout")
	bin := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(bin, "sudo"), []byte("#!/bin/sh\nshift 2\nexec \"$@\"\n"), 0o755))
	for _, shell := range []string{"sh", "bash", "zsh", "tcsh", "fish"} {
		if _, err := exec.LookPath(shell); err != nil {
			continue
		}
		t.Run(shell, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), shell, "-c", commandLine("admin", patience))
			cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=" + bin + ":/usr/bin:/bin"}
			cmd.Stdin = strings.NewReader("3\ncatinput")
			out, err := cmd.Output()
			testenv.Must(t, err)
			equal(t, markerLine.ReplaceAllString(string(out), "|"), "|input")
		})
	}
}
