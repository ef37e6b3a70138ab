// Package rpc is the protocol between Strake and strake-node. One process serves one call: a line of JSON and an
// optional stream arrive on stdin, and notes and then a result leave on stdout, each as a line of JSON.
package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// None is the request or the response of a method that has none.
type None struct{}

// Method is one kind of call. Both sides share its definition.
type Method[Request, Response any] struct {
	// Name is PACKAGE.VERB, such as disk.change.
	Name string
	// Step names the work in errors: "install packages". The default is Name.
	Step string
	// Lock is the path of a file that is locked with flock for the whole call, if any.
	Lock string
	// ReadOnly promises that the call leaves no trace on the host. It does not install strake-node either.
	ReadOnly bool
	// Timeout includes the wait for Lock. The default is ten minutes.
	Timeout time.Duration
}

// Invocation is a method's name with a request. As data, it can be part of another request or of a host's records.
type Invocation struct {
	Method  string          `json:"method"`
	Request json.RawMessage `json:"request,omitempty"`
}

// Outgoing is a call as a Caller gets it.
type Outgoing struct {
	Invocation
	Step     string
	ReadOnly bool
	Timeout  time.Duration
	Stream   io.Reader
	Notef    func(format string, args ...any)
}

// Caller makes calls to one host, and returns their responses. It is safe for concurrent use.
type Caller interface {
	Call(ctx context.Context, call Outgoing) (json.RawMessage, error)
}

// Option adjusts one call.
type Option func(*Outgoing)

// Step replaces the method's name for the work.
func Step(name string) Option { return func(o *Outgoing) { o.Step = name } }

// Timeout replaces the method's timeout.
func Timeout(limit time.Duration) Option { return func(o *Outgoing) { o.Timeout = limit } }

// Stream sends data after the request, for the handler to read from Call.Stream.
func Stream(data io.Reader) Option { return func(o *Outgoing) { o.Stream = data } }

// Notes passes the handler's notes to notef as they come.
func Notes(notef func(format string, args ...any)) Option {
	return func(o *Outgoing) { o.Notef = notef }
}

// With binds a request to the method. It panics if the request's type has no JSON form, which is a bug.
func (m Method[Request, Response]) With(request Request) Invocation {
	data, err := json.Marshal(request)
	if err != nil {
		panic(fmt.Sprintf("the request of %s: %v", m.Name, err))
	}
	return Invocation{Method: m.Name, Request: data}
}

// Call runs the method on a host. If the handler fails, the error is an *Error.
func (m Method[Request, Response]) Call(ctx context.Context, host Caller, request Request, options ...Option) (Response, error) {
	call := Outgoing{Invocation: m.With(request), Step: cmp.Or(m.Step, m.Name), ReadOnly: m.ReadOnly, Timeout: m.Timeout}
	for _, option := range options {
		option(&call)
	}
	data, err := host.Call(ctx, call)
	if err != nil {
		var none Response
		return none, err
	}
	return m.Decode(data)
}

// Decode reads a response of the method.
func (m Method[Request, Response]) Decode(data []byte) (response Response, err error) {
	if err := json.Unmarshal(data, &response); err != nil {
		return response, fmt.Errorf("read the response to %s: %w", m.Name, err)
	}
	return response, nil
}

// Code is a kind of failure that a caller acts on. A handler wraps one in its error with %w, and errors.Is finds it on
// the other side.
type Code string

func (c Code) Error() string { return string(c) }

// Error means that a handler ran and failed.
type Error struct {
	Host, Step, Message string
	Code                Code
}

func (e *Error) Error() string { return e.Host + ": " + e.Step + ": " + e.Message }

// Is reports whether the handler's error had that Code.
func (e *Error) Is(target error) bool {
	code, ok := errors.AsType[Code](target)
	return ok && code == e.Code
}
