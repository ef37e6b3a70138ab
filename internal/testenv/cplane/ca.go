package cplane

import (
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox/loopback"
	"github.com/strake-k8s/strake/internal/testenv"
)

// CA is a throw-away certificate authority whose errors end the test.
type CA struct{ *loopback.CA }

// NewCA makes a CA.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca, err := loopback.NewCA("test")
	testenv.Must(t, err)
	return &CA{ca}
}

// Issue returns a certificate and its key, as PEM, good for a client and for a server on 127.0.0.1 or localhost.
func (ca *CA) Issue(t testing.TB, name string, groups ...string) (cert, key []byte) {
	t.Helper()
	cert, key, err := ca.CA.Issue(name, groups...)
	testenv.Must(t, err)
	return cert, key
}
