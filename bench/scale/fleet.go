package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/config"
	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

// fleet is the sshd of every instance of a simulated cloud. The address that a client dials tells which it means.
type fleet struct {
	cloud    *awssim.Sim
	api      *api
	profile  bundle.Profile
	listener net.Listener

	commands, logins atomic.Int64

	mu         sync.Mutex
	hosts      map[string]*host
	open, peak int64
}

func startFleet(ctx context.Context, cloud *awssim.Sim) (f *fleet, err error) {
	f = &fleet{cloud: cloud, hosts: map[string]*host{}}
	var file config.Cluster
	file.Kubernetes.Version = version
	if f.profile, err = bundle.Describe(&file); err != nil {
		return nil, err
	}
	if f.listener, err = new(net.ListenConfig).Listen(ctx, "tcp4", ":22"); err != nil {
		return nil, err
	}
	if f.api, err = startAPI(); err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := f.listener.Accept()
			if err != nil {
				return
			}
			go f.serve(ctx, conn)
		}
	}()
	return f, nil
}

func (f *fleet) close() {
	f.listener.Close()
	f.api.server.Close()
}

// take moves the counts since the last call into c.
func (f *fleet) take(c *cost) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c.commands, c.logins, c.apiCalls = f.commands.Swap(0), f.logins.Swap(0), f.api.calls.Swap(0)
	c.connections, f.peak = f.peak, 0
}

func (f *fleet) count(change int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open += change
	f.peak = max(f.peak, f.open)
}

// host returns the host at a public address. One that is not known means that instances have been launched.
func (f *fleet) host(address string) (*host, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hosts[address] == nil {
		resources := f.cloud.Resources()
		f.cloud.Do(func() {
			for _, resource := range resources {
				if i := f.cloud.Region(region).Instance(resource.ID); i != nil && f.hosts[i.PublicAddress] == nil {
					f.hosts[i.PublicAddress] = &host{
						fleet: f, id: i.ID, address: i.PrivateAddress, userData: i.UserData(), parts: map[string]hostagent.Record{},
					}
				}
			}
		})
	}
	if f.hosts[address] == nil {
		return nil, fmt.Errorf("no instance has the address %s", address)
	}
	return f.hosts[address], nil
}

// signer returns the key that Strake installed, or else the one in the user data.
func (h *host) signer() (ssh.Signer, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.key == nil {
		var document struct {
			Keys map[string]string `json:"ssh_keys"`
		}
		if err := yaml.Unmarshal(h.userData, &document); err != nil {
			return nil, err
		}
		h.key = []byte(document.Keys["ed25519_private"])
	}
	return ssh.ParsePrivateKey(h.key)
}

func (f *fleet) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	f.count(1)
	defer f.count(-1)
	address, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	h, err := f.host(address)
	var signer ssh.Signer
	if err == nil {
		signer, err = h.signer()
	}
	if err != nil {
		log.Print(err)
		return
	}
	settings := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
		return &ssh.Permissions{}, nil
	}}
	settings.AddHostKey(signer)
	_, channels, requests, err := ssh.NewServerConn(conn, settings)
	if err != nil {
		return
	}
	f.logins.Add(1)
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		channel, requests, err := offer.Accept()
		switch {
		case err != nil:
		case offer.ChannelType() == "session":
			go f.session(ctx, h, channel, requests)
		default:
			go ssh.DiscardRequests(requests)
			go f.api.tunnel(channel)
		}
	}
}

// session speaks as the loader of package remote does: it reads a length and a script, and prints a marker.
func (f *fleet) session(ctx context.Context, h *host, channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	request, ok := <-requests
	if !ok || request.Reply(request.Type == "exec", nil) != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	f.commands.Add(1)
	in := bufio.NewReader(channel)
	var length int
	_, _ = fmt.Fscanln(in, &length)
	script := make([]byte, length)
	if _, err := io.ReadFull(in, script); err != nil {
		return
	}
	fmt.Fprint(channel, "strake-script-begins-in-group-2\n")
	var exit struct{ Status uint32 }
	if err := h.run(ctx, string(script), in, channel); err != nil {
		exit.Status = 1
		fmt.Fprintln(channel.Stderr(), err)
	}
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit)) // Strake reports a session that ends without it.
}
