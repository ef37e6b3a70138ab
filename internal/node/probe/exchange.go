package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/node/probe/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// end is the call to one node, and what it has reported.
type end struct {
	Node

	input *io.PipeWriter
	ready bool
	// mtu is that of its route to the other node, or 0 if it has none.
	mtu  int
	sent int
	// By port: a connection to this node arrived; the other node's reply arrived; the size of the largest UDP packet.
	called, answered map[int]bool
	largest          map[int]int
	// open has the ports at which a connection from any address arrived.
	open map[int]bool
}

func (e *end) String() string { return fmt.Sprintf("%s (%s)", e.Name, e.Address) }

func (e *end) send(packets []agent.Packet) {
	// A call that has ended says why among the reports.
	_ = json.NewEncoder(e.input).Encode(packets)
}

func (e *end) take(r agent.Report) {
	switch port := r.Arrived.Port; {
	case r.Ready:
		e.ready, e.mtu = true, r.MTU
	case r.Sent:
		e.sent++
	case r.Arrived.Kind == agent.TCP:
		e.called[port] = true
	case r.Arrived.Kind == agent.AnyTCP:
		e.open[port] = true
	case r.Arrived.Kind == agent.Reply:
		e.answered[port] = true
	case r.Arrived.Kind == agent.UDP:
		e.largest[port] = max(e.largest[port], r.Arrived.Size)
	}
}

// report is an event at one end, or why its call has ended.
type report struct {
	from  *end
	event agent.Report
	err   error
}

// exchange is the calls to two nodes.
type exchange struct {
	ends    [2]*end
	reports chan report
	cancel  context.CancelFunc
}

func begin(ctx context.Context, a, b Node) *exchange {
	x := &exchange{reports: make(chan report)}
	ctx, x.cancel = context.WithTimeout(ctx, agent.Timeout)
	var running sync.WaitGroup
	nonce := rand.Uint32()
	for i, nodes := range [][2]Node{{a, b}, {b, a}} {
		stream, input := io.Pipe()
		e := &end{Node: nodes[0], input: input, called: map[int]bool{}, open: map[int]bool{}, answered: map[int]bool{}, largest: map[int]int{}}
		x.ends[i] = e
		// A Caller may wait for the end of its stream.
		context.AfterFunc(ctx, func() { input.Close() })
		running.Go(func() {
			_, err := agent.Exchange.Call(ctx, e.Caller, agent.Request{Own: e.Address, Peer: nodes[1].Address, Nonce: nonce},
				rpc.Stream(stream), rpc.Notes(func(format string, args ...any) {
					r := report{from: e}
					if json.Unmarshal(fmt.Appendf(nil, format, args...), &r.event) == nil {
						x.reports <- r
					}
				}))
			stream.Close()
			x.reports <- report{err: cmp.Or(err, fmt.Errorf("%s: the probe ended early", e.Name))}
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
			r.from.take(r.event)
		}
	}
	return nil
}

// end closes the calls' streams, and waits for them to end.
func (x *exchange) end() {
	defer x.cancel()
	for _, e := range x.ends {
		e.input.Close()
	}
	for r := range x.reports {
		if r.err == nil {
			r.from.take(r.event)
		}
	}
}
