// Package etcd reads and changes the membership of a cluster's etcd, looks after its size, and takes snapshots.
package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const (
	// callTimeout bounds one call. retryTimeout bounds a change that waits for an election or for members to connect.
	callTimeout  = 10 * time.Second
	retryTimeout = time.Minute
	interval     = 250 * time.Millisecond
)

// Dial opens a connection as seen from a control plane.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Client talks to one member. It connects again by itself when that member restarts.
type Client struct {
	// Versions are those of the member when the client first connected.
	Versions Versions

	api      *clientv3.Client
	endpoint string
}

// Connect reaches the member at endpoint, such as https://127.0.0.1:2379, with PEM credentials. It needs no quorum.
func Connect(ctx context.Context, endpoint string, ca, cert, key []byte, dial Dial) (*Client, error) {
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("read the client certificate for etcd: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, errors.New("read etcd's CA: it holds no certificate")
	}
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = interval, time.Second
	api, err := clientv3.New(clientv3.Config{
		Endpoints:            []string{endpoint},
		TLS:                  &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
		Logger:               zap.NewNop(),
		MaxUnaryRetries:      1,
		DialKeepAliveTime:    callTimeout,
		DialKeepAliveTimeout: 2 * callTimeout,
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return dial(ctx, "tcp", address) }),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: callTimeout}),
			grpc.WithChainUnaryInterceptor(failFast),
		},
	})
	if err != nil {
		return nil, fmt.Errorf("connect to etcd at %s: %w", endpoint, err)
	}
	c := &Client{api: api, endpoint: endpoint}
	status, err := c.status(ctx)
	if err != nil {
		c.Close()
		return nil, err
	}
	c.Versions = Versions{Server: status.Version, Storage: status.StorageVersion}
	return c, nil
}

// failFast bounds a call, and makes one to a dead member fail at once with the cause. etcd's client would wait for
// the deadline and then report only that.
func failFast(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	timeout := callTimeout
	switch request.(type) {
	case *etcdserverpb.CompactionRequest, *etcdserverpb.DefragmentRequest:
		timeout = rewriteTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, append(options, grpc.WaitForReady(false))...)
}

// Close ends the connection.
func (c *Client) Close() {
	_ = c.api.Close() // Nothing is pending.
}

func (c *Client) status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	// The client's own Status would open another connection.
	status, err := etcdserverpb.NewMaintenanceClient(c.api.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
	if err != nil {
		return nil, fmt.Errorf("reach etcd at %s: %w", c.endpoint, err)
	}
	return status, nil
}

// catchUp returns once the member has applied all that the cluster had acknowledged.
func (c *Client) catchUp(ctx context.Context) error {
	if _, err := c.api.Get(clientv3.WithRequireLeader(ctx), "health"); err != nil {
		return fmt.Errorf("etcd cannot reach a quorum: %w", err)
	}
	return nil
}

// Healthy asks once whether the member is part of a quorum that has no alarm but NoSpace. A full member still votes.
func (c *Client) Healthy(ctx context.Context) error {
	status, err := c.status(ctx)
	if err != nil {
		return err
	}
	if faults := slices.DeleteFunc(status.Errors, NoSpace.isIn); len(faults) > 0 {
		return fmt.Errorf("etcd is unhealthy: %s", strings.Join(faults, "; "))
	}
	return c.catchUp(ctx)
}

// Snapshot writes the member's database, followed by its SHA-256. With a leader, it holds every write acknowledged
// before the call. Without one it holds what this member has, which may be all that is left to save.
func (c *Client) Snapshot(ctx context.Context, w io.Writer) error {
	status, err := c.status(ctx)
	if err != nil {
		return err
	}
	if status.Leader != 0 {
		if err := c.catchUp(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The client's own Snapshot waits without end for a member that dies at this point.
	stream, err := etcdserverpb.NewMaintenanceClient(c.api.ActiveConnection()).Snapshot(ctx, &etcdserverpb.SnapshotRequest{})
	for err == nil {
		var part *etcdserverpb.SnapshotResponse
		if part, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			_, err = w.Write(part.Blob)
		}
	}
	return fmt.Errorf("take a snapshot of etcd: %w", err)
}
