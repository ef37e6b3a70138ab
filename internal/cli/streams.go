package cli

import (
	"bytes"
	"io"
	"sync"

	"github.com/strake-k8s/strake/internal/node/remote"
)

// longestLine is where a line that does not end is broken.
const longestLine = 1 << 20

// prefixed writes whole lines, each after a node's name. It drops control characters, with which one node could pass for another.
type prefixed struct {
	to       io.Writer
	prefix   string
	printing *sync.Mutex
	line     []byte
}

func (p *prefixed) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		if p.line = append(p.line, part...); bytes.HasSuffix(part, []byte("\n")) || len(p.line) >= longestLine {
			if err := p.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (p *prefixed) flush() error {
	if len(p.line) == 0 {
		return nil
	}
	p.printing.Lock()
	defer p.printing.Unlock()
	_, err := io.WriteString(p.to, p.prefix+remote.Printable(string(p.line))+"\n")
	p.line = p.line[:0]
	return err
}

// sharedInput gives several readers the same input. It reads only as far as they ask, since a pipe may never end.
type sharedInput struct {
	from io.Reader
	// filling is held while from is read, and mu only briefly, so that what has come can be had meanwhile.
	filling, mu sync.Mutex
	data        []byte
	err         error
}

func (s *sharedInput) reader() io.Reader { return &inputReader{input: s} }

func (s *sharedInput) copyAt(p []byte, offset int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if offset < len(s.data) {
		return copy(p, s.data[offset:]), nil
	}
	return 0, s.err
}

func (s *sharedInput) readAt(p []byte, offset int) (int, error) {
	if n, err := s.copyAt(p, offset); n > 0 || err != nil {
		return n, err
	}
	s.filling.Lock()
	defer s.filling.Unlock()
	if n, err := s.copyAt(p, offset); n > 0 || err != nil {
		return n, err
	}
	n, err := s.from.Read(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data, s.err = append(s.data, p[:n]...), err
	return n, err
}

type inputReader struct {
	input  *sharedInput
	offset int
}

func (r *inputReader) Read(p []byte) (int, error) {
	n, err := r.input.readAt(p, r.offset)
	r.offset += n
	return n, err
}
