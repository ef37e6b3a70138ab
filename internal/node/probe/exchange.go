package probe

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/node/remote"
)

// program is in Perl because perl-base is on every Debian and Ubuntu, and bash has no raw sockets.
//
//go:embed probe.pl
var program string

// The kinds of packet, as the program names them.
const (
	kindTCP   = "tcp"
	kindUDP   = "udp"
	kindReply = "reply"
	// kindAnyone is a TCP call from any address.
	kindAnyone = "anyone"
)

type packet struct {
	kind       string
	port, size int
}

// end is the program on one node, and what it has reported.
type end struct {
	Node

	input *io.PipeWriter
	ready bool
	// mtu is that of its route to the other node, or 0 if it has none.
	mtu  int
	sent int
	// By port: a call to this node arrived; the other node's reply arrived; the size of the largest UDP packet.
	called, answered map[int]bool
	largest          map[int]int
	// open has the ports at which a call from any address arrived.
	open map[int]bool
}

func (e *end) String() string { return fmt.Sprintf("%s (%s)", e.Name, e.Address) }

func (e *end) send(packets []packet) {
	words := make([]string, len(packets))
	for i, p := range packets {
		words[i] = fmt.Sprintf("%s %d %d", p.kind, p.port, p.size)
	}
	// This fails only once the program has ended, which await reports.
	_, _ = fmt.Fprintln(e.input, strings.Join(words, ","))
}

func (e *end) take(line string) {
	var word string
	var number, size int
	// Some lines have fewer fields.
	_, _ = fmt.Sscan(line, &word, &number, &size)
	switch word {
	case "ready":
		e.ready, e.mtu = true, number
	case "sent":
		e.sent++
	case kindTCP:
		e.called[number] = true
	case kindAnyone:
		e.open[number] = true
	case kindReply:
		e.answered[number] = true
	case kindUDP:
		e.largest[number] = max(e.largest[number], size)
	}
}

// report is a line from one end, or why its program has ended.
type report struct {
	from *end
	line string
	err  error
}

// exchange runs the program on two nodes.
type exchange struct {
	ends    [2]*end
	reports chan report
	cancel  context.CancelFunc
}

func begin(ctx context.Context, a, b Node) *exchange {
	x := &exchange{reports: make(chan report)}
	ctx, x.cancel = context.WithTimeout(ctx, timeout)
	var running sync.WaitGroup
	var nonce [4]byte
	_, _ = rand.Read(nonce[:]) // It never fails.
	for i, nodes := range [][2]Node{{a, b}, {b, a}} {
		stdin, input := io.Pipe()
		output, stdout := io.Pipe()
		e := &end{Node: nodes[0], input: input, called: map[int]bool{}, open: map[int]bool{}, answered: map[int]bool{}, largest: map[int]int{}}
		x.ends[i] = e
		// A Runner may wait for the end of its input.
		context.AfterFunc(ctx, func() { input.Close() })
		running.Go(func() {
			_, err := e.Runner.Run(ctx, remote.Command{
				Step: "probe the network", Stdin: stdin, Stdout: stdout, Timeout: timeout,
				Script: remote.Call("perl -e", program, e.Address.String(), nodes[1].Address.String(), fmt.Sprint(binary.BigEndian.Uint32(nonce[:]))),
			})
			stdin.Close()
			stdout.CloseWithError(err)
		})
		running.Go(func() {
			defer output.Close()
			lines := bufio.NewScanner(output)
			for lines.Scan() {
				x.reports <- report{from: e, line: lines.Text()}
			}
			x.reports <- report{err: cmp.Or(lines.Err(), fmt.Errorf("%s: the probe ended early", e.Name))}
		})
	}
	go func() {
		running.Wait()
		close(x.reports)
	}()
	return x
}

func (x *exchange) directions() [2][2]*end { return [2][2]*end{x.ends, {x.ends[1], x.ends[0]}} }

// await takes reports until done holds, or until stop fires.
func (x *exchange) await(stop <-chan time.Time, done func() bool) error {
	for !done() {
		select {
		case <-stop:
			return nil
		case r := <-x.reports:
			if r.err != nil {
				return r.err
			}
			r.from.take(r.line)
		}
	}
	return nil
}

// end closes the programs' input, and waits for them to end.
func (x *exchange) end() {
	defer x.cancel()
	for _, e := range x.ends {
		e.input.Close()
	}
	for r := range x.reports {
		if r.err == nil {
			r.from.take(r.line)
		}
	}
}
