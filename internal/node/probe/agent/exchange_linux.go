package agent

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Handlers serves this package's methods.
func Handlers(systemd system.Systemd) []rpc.Handler {
	return []rpc.Handler{
		Exchange.Handle(func(_ context.Context, call *rpc.Call, request Request) (rpc.None, error) {
			return rpc.None{}, exchange(call, request)
		}),
		ReadFirewall.Handle(func(ctx context.Context, _ *rpc.Call, _ rpc.None) (Firewall, error) {
			return readFirewall(ctx, systemd), nil
		}),
	}
}

const (
	flagSYN, flagACK = 0x02, 0x10
	tcpFlagsOffset   = 13
	// A probe's UDP payload begins with zeros where VXLAN has its header, so that a VXLAN device discards it.
	ipHeaderSize, udpHeaderSize, vxlanHeaderSize = 20, 8, 8
)

func exchange(call *rpc.Call, request Request) error {
	if !request.Own.Is4() || !request.Peer.Is4() {
		return fmt.Errorf("cannot probe between %s and %s: both must be IPv4 addresses", request.Own, request.Peer)
	}
	report := func(r Report) {
		text, _ := json.Marshal(r) // It holds only plain values.
		call.Notef("%s", text)
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	receiver, sender := prober{Request: request}, prober{Request: request}
	defer receiver.close()
	defer sender.close()
	taps, mtu, err := receiver.openTaps()
	if err != nil {
		return err
	}
	report(Report{Ready: true, MTU: mtu})
	for _, tap := range taps {
		readers.Go(func() { tap.read(report) })
	}
	for rounds := json.NewDecoder(call.Stream); ; {
		var round []Packet
		if err := rounds.Decode(&round); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		sender.close()
		for _, packet := range round {
			if err := sender.send(packet); err != nil {
				return err
			}
		}
		report(Report{Sent: true})
	}
}

// prober owns sockets: the taps, or those of one round.
type prober struct {
	Request

	sockets []*os.File
}

func (p *prober) close() {
	for _, socket := range p.sockets {
		socket.Close()
	}
	p.sockets = nil
}

func socketAddress(address netip.Addr, port int) unix.Sockaddr {
	return &unix.SockaddrInet4{Addr: address.As4(), Port: port}
}

// open returns a socket at this node's address that lasts until close, and its descriptor.
func (p *prober) open(kind, protocol int) (*os.File, int, error) {
	fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return nil, 0, fmt.Errorf("cannot open a socket: %w", err)
	}
	socket := os.NewFile(uintptr(fd), "probe")
	p.sockets = append(p.sockets, socket)
	if err := unix.Bind(fd, socketAddress(p.Own, 0)); err != nil {
		return nil, 0, fmt.Errorf("cannot use the address %s: %w", p.Own, err)
	}
	return socket, fd, nil
}

// send passes over a packet that the node's own firewall or routes refuse. The other end's reports show that.
func (p *prober) send(packet Packet) error {
	to := socketAddress(p.Peer, packet.Port)
	if packet.Kind == TCP {
		_, fd, err := p.open(unix.SOCK_STREAM, unix.IPPROTO_TCP)
		if err == nil {
			_ = unix.Connect(fd, to)
		}
		return err
	}
	_, fd, err := p.open(unix.SOCK_DGRAM, unix.IPPROTO_UDP)
	if err != nil {
		return err
	}
	// Routers may fragment these, as they may VXLAN's own.
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DONT); err != nil {
		return err
	}
	payload := make([]byte, max(packet.Size-ipHeaderSize-udpHeaderSize, vxlanHeaderSize+4))
	binary.BigEndian.PutUint32(payload[vxlanHeaderSize:], p.Nonce)
	_ = unix.Sendto(fd, payload, 0, to)
	return nil
}

// tap is a raw socket, which gets a copy of what the firewall has let in. So no port is taken, and it makes no difference
// whether a server listens.
type tap struct {
	socket *os.File
	kind   Kind
}

// openTaps also returns the MTU of the route to the peer, or 0 if there is none.
func (p *prober) openTaps() (taps []tap, mtu int, err error) {
	fromPeer, fd, err := p.open(unix.SOCK_RAW, unix.IPPROTO_TCP)
	if err != nil {
		return nil, 0, err
	}
	if unix.Connect(fd, socketAddress(p.Peer, 0)) == nil {
		if mtu, err = unix.GetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MTU); err != nil {
			return nil, 0, err
		}
		discardQueued(fd)
	}
	// Source NAT hides who sent a packet, so these two take any sender's.
	anyTCP, tcpErr := p.openFiltered(unix.IPPROTO_TCP, tcpFlagsOffset-3, flagSYN|flagACK, flagSYN)
	udp, udpErr := p.openFiltered(unix.IPPROTO_UDP, udpHeaderSize+vxlanHeaderSize, 0xffffffff, p.Nonce)
	return []tap{{fromPeer, TCP}, {anyTCP, AnyTCP}, {udp, UDP}}, mtu, errors.Join(tcpErr, udpErr)
}

// openFiltered returns a raw socket that a busy node's traffic does not flood. The kernel passes it only packets in which
// the four bytes at an offset behind the IP header have a value, under a mask.
func (p *prober) openFiltered(protocol int, offset, mask, value uint32) (*os.File, error) {
	socket, fd, err := p.open(unix.SOCK_RAW, protocol)
	if err != nil {
		return nil, err
	}
	code := []unix.SockFilter{
		{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}, // the length of the IP header
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: offset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0xffff},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	if err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}); err != nil {
		return nil, fmt.Errorf("cannot filter a socket: %w", err)
	}
	discardQueued(fd)
	return socket, nil
}

// discardQueued drops what a raw socket got before it was told what to take.
func discardQueued(fd int) {
	for range 1000 {
		if _, err := unix.Read(fd, make([]byte, 1)); err != nil {
			return
		}
	}
}

// read reports packets until the socket is closed.
func (t tap) read(report func(Report)) {
	seen, buffer := map[Packet]bool{}, make([]byte, 0xffff)
	for {
		// A connected socket also fails once for each ICMP error.
		n, err := t.socket.Read(buffer)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		if packet, ok := t.parse(buffer[:n]); ok && !seen[packet] {
			seen[packet] = true
			report(Report{Arrived: packet})
		}
	}
}

func (t tap) parse(ip []byte) (packet Packet, ok bool) {
	if len(ip) == 0 {
		return packet, false
	}
	payload := ip[min(len(ip), 4*int(ip[0]&0x0f)):]
	if len(payload) <= tcpFlagsOffset {
		return packet, false
	}
	from, to := int(binary.BigEndian.Uint16(payload)), int(binary.BigEndian.Uint16(payload[2:]))
	switch {
	case t.kind == UDP:
		return Packet{Kind: UDP, Port: to, Size: len(ip)}, true
	case payload[tcpFlagsOffset]&(flagSYN|flagACK) == flagSYN:
		return Packet{Kind: t.kind, Port: to}, true
	}
	return Packet{Kind: Reply, Port: from}, true
}
