package rpc

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/strake-k8s/strake/internal/node/system"
)

// Handler is a method with the code that serves it.
type Handler struct {
	name, lock string
	readOnly   bool
	serve      func(ctx context.Context, call *Call, request json.RawMessage) (json.RawMessage, error)
}

// Handle pairs the method with its code. ctx outlives a lost connection. It ends when the user interrupts Strake, or
// when the method's timeout has passed.
func (m Method[Request, Response]) Handle(serve func(ctx context.Context, call *Call, request Request) (Response, error)) Handler {
	return Handler{m.Name, m.Lock, m.ReadOnly, func(ctx context.Context, call *Call, data json.RawMessage) (json.RawMessage, error) {
		var request Request
		if err := json.Unmarshal(data, &request); err != nil {
			return nil, fmt.Errorf("read the request of %s: %w", m.Name, err)
		}
		response, err := serve(ctx, call, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(response)
	}}
}

// Do is Handle for a handler that needs only its request, and has no response.
func Do[Request any](m Method[Request, None], serve func(ctx context.Context, request Request) error) Handler {
	return m.Handle(func(ctx context.Context, _ *Call, request Request) (None, error) { return None{}, serve(ctx, request) })
}

// Call is a call as its handler sees it.
type Call struct {
	// Stream is what the caller sent after the request. If that is cut short, Read fails with an error other than EOF.
	Stream io.Reader

	server   Server
	readOnly bool
	notef    func(format string, args ...any)
}

// Notef tells the user what the call is doing.
func (c *Call) Notef(format string, args ...any) {
	if c.notef != nil {
		c.notef(format, args...)
	}
}

// Invoke runs another method as a part of this call. A read-only call can invoke only read-only methods.
func (c *Call) Invoke(ctx context.Context, invocation Invocation) (json.RawMessage, error) {
	i := slices.IndexFunc(c.server, func(h Handler) bool { return h.name == invocation.Method })
	if i < 0 {
		return nil, fmt.Errorf("strake-node has no method %q: if a newer Strake has changed this host, use that", invocation.Method)
	}
	handler, inner := c.server[i], *c
	if c.readOnly && !handler.readOnly {
		return nil, fmt.Errorf("%s changes the host, and this call may only read", handler.name)
	}
	inner.readOnly = handler.readOnly
	if handler.lock != "" {
		locked, unlock, err := system.Lock(ctx, handler.lock)
		if err != nil {
			return nil, err
		}
		defer unlock()
		ctx = locked
	}
	return handler.serve(ctx, &inner, invocation.Request)
}

// Server is a set of handlers. As a Caller, it runs them in this process.
type Server []Handler

// Call implements Caller.
func (s Server) Call(ctx context.Context, out Outgoing) (json.RawMessage, error) {
	call := &Call{Stream: out.Stream, server: s, readOnly: out.ReadOnly, notef: out.Notef}
	if call.Stream == nil {
		call.Stream = strings.NewReader("")
	}
	result, err := call.Invoke(ctx, out.Invocation)
	if err != nil {
		code, _ := errors.AsType[Code](err)
		return nil, &Error{Host: "localhost", Step: out.Step, Message: err.Error(), Code: code}
	}
	return result, nil
}

// Serve answers one call. The caller is to print the error, if any, to stderr.
func (s Server) Serve(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	in := bufio.NewReaderSize(stdin, 64<<10)
	line, err := in.ReadBytes('\n')
	if err != nil {
		return errors.New("the request was cut short, so it was not run")
	}
	var h header
	if err := json.Unmarshal(line, &h); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	if h.Version != Version {
		return fmt.Errorf("the request is of protocol version %d, and this strake-node speaks %d", h.Version, Version)
	}

	var mu sync.Mutex
	send := func(m message) {
		mu.Lock()
		defer mu.Unlock()
		_ = json.NewEncoder(stdout).Encode(m) // The work goes on if nobody listens.
	}
	send(message{Begun: true})
	call := &Call{Stream: &chunks{from: in, ended: !h.Stream}, server: s, notef: func(format string, args ...any) {
		send(message{Note: fmt.Sprintf(format, args...)})
	}}
	result, err := call.Invoke(ctx, h.Invocation)
	code, _ := errors.AsType[Code](err)
	send(message{Result: result, Failed: err != nil, Code: code})
	return err
}

// ServeProcess answers one call on this process's standard streams, and outlives the connection behind them.
func (s Server) ServeProcess(ctx context.Context) error {
	// Unlike ignored signals, caught ones are back to their defaults in the programs that a handler runs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	return s.Serve(ctx, os.Stdin, os.Stdout)
}
