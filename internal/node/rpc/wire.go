package rpc

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode"
)

// Version is that of the framing. Strake only ever calls the strake-node that was built with it.
const Version = 1

// header is the first line of stdin.
type header struct {
	Version int `json:"version"`
	Invocation
	Stream bool `json:"stream,omitempty"`
}

// message is one line of stdout. An error's text goes to stderr, where Strake removes secrets from it.
type message struct {
	Begun  bool            `json:"begun,omitempty"`
	Note   string          `json:"note,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Failed bool            `json:"failed,omitempty"`
	Code   Code            `json:"code,omitempty"`
}

// Exchange is the caller's end of one run of strake-node: a reader for its stdin and a writer for its stdout.
type Exchange struct {
	call Outgoing
	// answered is closed at the first line of output. Until then the stream is not read, so that a call which finds
	// no strake-node can be made again.
	answered chan struct{}
	once     sync.Once
	// prefix is sent first, and received is closed at the line of output that acknowledges it.
	prefix   io.Reader
	received chan struct{}
	awaited  bool
	head     *bytes.Reader
	chunk    []byte
	unsent   []byte
	ended    bool

	partial []byte
	begun   bool
	last    message
	// Other has the lines of output that are no messages.
	Other []string
}

// NewExchange prepares a call. Close it once the process has ended.
func NewExchange(call Outgoing) *Exchange {
	line, _ := json.Marshal(header{Version, call.Invocation, call.Stream != nil}) // The request is JSON already.
	return &Exchange{call: call, answered: make(chan struct{}), head: bytes.NewReader(append(line, '\n'))}
}

// After has prefix sent first, and the request only once a line of output has acknowledged that.
func (e *Exchange) After(prefix io.Reader) *Exchange {
	e.prefix, e.received, e.awaited = prefix, make(chan struct{}), true
	return e
}

// Read yields the request, and then the stream in chunks. Each begins with its length, and an empty one is the last.
func (e *Exchange) Read(p []byte) (int, error) {
	if e.prefix != nil {
		if n, err := e.prefix.Read(p); n > 0 || !errors.Is(err, io.EOF) {
			return n, ignoreEOF(err)
		}
		e.prefix = nil
		select {
		case <-e.received:
		case <-e.answered:
		}
	}
	if e.head.Len() > 0 || e.call.Stream == nil {
		return e.head.Read(p)
	}
	if <-e.answered; !e.begun {
		return 0, io.EOF
	}
	if e.chunk == nil {
		e.chunk = make([]byte, 4+128<<10)
	}
	for len(e.unsent) == 0 {
		if e.ended {
			return 0, io.EOF
		}
		n, err := e.call.Stream.Read(e.chunk[4:])
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if n > 0 {
			binary.BigEndian.PutUint32(e.chunk, uint32(n))
			e.unsent = e.chunk[:4+n]
		}
		if e.ended = err != nil; e.ended {
			e.unsent = append(e.unsent, 0, 0, 0, 0)
		}
	}
	n := copy(p, e.unsent)
	e.unsent = e.unsent[n:]
	return n, nil
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (e *Exchange) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if e.partial = append(e.partial, line...); bytes.HasSuffix(line, []byte("\n")) {
			e.take(e.partial)
			e.partial = nil
		}
	}
	return len(p), nil
}

func (e *Exchange) take(line []byte) {
	if e.awaited {
		e.awaited = false
		close(e.received)
		return
	}
	var m message
	if json.Unmarshal(line, &m) != nil {
		e.Other = append(e.Other, strings.TrimSpace(string(line)))
	}
	e.once.Do(func() {
		e.begun = m.Begun
		close(e.answered)
	})
	if m.Note != "" && e.call.Notef != nil {
		// A host must not be able to drive the user's terminal.
		e.call.Notef("%s", strings.Join(strings.FieldsFunc(m.Note, unicode.IsControl), " "))
	}
	if m.Result != nil || m.Failed {
		e.last = m
	}
}

// Close releases a Read that waits for output.
func (e *Exchange) Close() { e.once.Do(func() { close(e.answered) }) }

// Begun reports whether strake-node accepted the request. If not, nothing ran and the stream is unread.
func (e *Exchange) Begun() bool { return e.begun }

// Result is nil unless the handler succeeded.
func (e *Exchange) Result() json.RawMessage { return e.last.Result }

// Failure reports whether the handler returned an error, and its code.
func (e *Exchange) Failure() (Code, bool) { return e.last.Code, e.last.Failed }

var errCutShort = errors.New("the connection to Strake ended before all data had come")

// chunks reads a stream, and tells its end from a lost connection.
type chunks struct {
	from  io.Reader
	left  uint32
	ended bool
}

func (c *chunks) Read(p []byte) (int, error) {
	if c.left == 0 && !c.ended {
		if binary.Read(c.from, binary.BigEndian, &c.left) != nil {
			return 0, errCutShort
		}
		c.ended = c.left == 0
	}
	if c.ended {
		return 0, io.EOF
	}
	n, err := c.from.Read(p[:min(len(p), int(c.left))])
	if c.left -= uint32(n); err != nil && n == 0 {
		return 0, errCutShort
	}
	return n, nil
}
