package machines

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// service is a simulated cloud's API, as its own machines reach it.
type service struct {
	name    string
	port    int
	handler func(network string) http.Handler
}

// Serve has each network's gateway answer to a name, and serve HTTP at a port. Requests come from the machines' private
// addresses. It has to be called before the first machine is made.
func (h *Host) Serve(name string, port int, handler func(network string) http.Handler) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.fabric.services = append(h.fabric.services, service{name, port, handler})
}

// serve starts a router's servers, which run until the fabric is closed.
func (f *fabric) serve(r *router, network string) error {
	services := f.services
	if len(services) == 0 {
		return nil
	}
	return r.namespace.Do(func() error {
		var config net.ListenConfig
		for _, s := range services {
			listener, err := config.Listen(context.Background(), "tcp4", fmt.Sprint(":", s.port))
			if err != nil {
				return err
			}
			server := &http.Server{Handler: s.handler(network), ReadHeaderTimeout: time.Minute}
			r.servers = append(r.servers, server)
			go func() { _ = server.Serve(listener) }() // It ends only when it is closed.
		}
		resolver, err := config.ListenPacket(context.Background(), "udp4", ":53")
		if err == nil {
			r.servers = append(r.servers, resolver)
			go resolve(resolver, func(name string) netip.Addr { return f.lookUp(network, services, name) })
		}
		return err
	})
}

// lookUp returns the address of a name for the machines of a network. They get a load balancer's private address, since
// the sandbox has no NAT gateways through which a private machine would reach its public one.
func (f *fabric) lookUp(network string, services []service, name string) netip.Addr {
	if slices.ContainsFunc(services, func(s service) bool { return s.name == name }) {
		return netip.MustParseAddr(gateway)
	}
	found, _ := f.balancers.Load(name)
	nic, _ := found.(sandbox.Interface)
	if nic.Network == network {
		return nic.Address.Addr()
	}
	return public(nic)
}

// resolve fails for a name without an address, as a resolver with no route out would.
func resolve(conn net.PacketConn, lookUp func(name string) netip.Addr) {
	packet := make([]byte, 4096)
	for {
		size, client, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		question := query.Questions[0]
		reply := dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, RecursionAvailable: true}, Questions: query.Questions}
		if address := lookUp(strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))); !address.Is4() {
			reply.RCode = dnsmessage.RCodeServerFailure
		} else if question.Type == dnsmessage.TypeA {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: address.As4()},
			}}
		}
		if packed, err := reply.Pack(); err == nil {
			_, _ = conn.WriteTo(packed, client) // A client that gets no answer asks again.
		}
	}
}
