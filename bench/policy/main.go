//go:build linux

// Policy measures one node's pod network agent in a large cluster: its memory, and how soon a change of a NetworkPolicy
// or of a pod's labels decides the fate of a packet. The API server is a real one. Run it with `make bench-policy`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/podnet"
	"github.com/strake-k8s/strake/internal/sandbox/loopback"
	"github.com/strake-k8s/strake/internal/wait"
)

type bench struct {
	cluster
	program, dir string
	rounds       int
}

func main() {
	var b bench
	flag.StringVar(&b.program, "node", "bin/node/amd64/strake-node", "the program")
	flag.IntVar(&b.nodes, "nodes", 5000, "how many Nodes")
	flag.IntVar(&b.pods, "pods", 10000, "how many pods")
	flag.IntVar(&b.policies, "policies", 1000, "how many NetworkPolicies")
	flag.IntVar(&b.rounds, "rounds", 20, "how many changes of each kind")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(ctx context.Context) (err error) {
	if links, err := net.Interfaces(); err != nil || len(links) != 1 {
		return errors.New("this changes the network, so run it under test/isolate")
	}
	if b.dir, err = os.MkdirTemp("", "strake-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	var started []*loopback.Process
	defer func() {
		for _, p := range started {
			p.Kill()
		}
	}()
	start := func(name string, args ...string) (*exec.Cmd, error) {
		command := exec.CommandContext(ctx, name, args...)
		command.SysProcAttr = loopback.DiesWithParent()
		p, err := loopback.Start(command, filepath.Join(b.dir, name+".log"))
		if err == nil {
			started = append(started, p)
		}
		return command, err
	}
	if err := b.serve(ctx, start); err != nil {
		return err
	}
	if err := b.fill(ctx); err != nil {
		return err
	}
	began := time.Now()
	agent, err := start("unshare", "--mount", "sh", "-ec", agentScript, b.program, b.dir, nodeAddress(0).String(), b.podAddress(0).String())
	if err != nil {
		return err
	}
	if err := wait.Until(ctx, 5*time.Minute, wait.Interval, func(context.Context) error { return b.enforces() }); err != nil {
		return fmt.Errorf("%w\n%s", err, started[len(started)-1].Tail())
	}
	fmt.Printf("%d Nodes, %d policies, %d pods: the agent enforces %s after its start\n", b.nodes, b.policies, b.pods, time.Since(began).Round(100*time.Millisecond))
	return errors.Join(b.measure(ctx, "a policy", b.setPolicy), b.measure(ctx, "a pod's label", b.setLabel), printMemory(agent.Process.Pid))
}

// agentScript gives the agent an /etc and a /run of its own. The first pod's address is the namespace's own, so that
// its packets meet the rules as they are sent.
const agentScript = `mount -t overlay overlay -o "lowerdir=/etc,upperdir=$1/etc,workdir=$1/work" /etc
mount -t tmpfs run /run; mkdir /run/strake-pod-network
ip link add eth0 up type bridge; ip address add "$2/16" dev eth0; ip address add "$3/32" dev lo
GOMAXPROCS=1 GOGC=50 exec "$0" pod-network`

// serve starts the API server, and writes the agent's files.
func (b *bench) serve(ctx context.Context, start func(string, ...string) (*exec.Cmd, error)) error {
	ca, err := loopback.NewCA("bench")
	if err != nil {
		return err
	}
	server, err := loopback.NewAPIServer(ctx, b.dir, ca, "--service-cluster-ip-range=172.20.0.0/16", "--disable-admission-plugins=ServiceAccount")
	if err != nil {
		return err
	}
	_, etcdErr := start("etcd", server.EtcdFlags...)
	_, serverErr := start("kube-apiserver", server.Flags...)
	errs := []error{etcdErr, serverErr}
	kubeconfig := func(user, group string) []byte {
		cert, key, issueErr := ca.Issue(user, group)
		text, err := clientcmd.Write(clientcmdapi.Config{
			Clusters:  map[string]*clientcmdapi.Cluster{"c": {Server: server.URL, CertificateAuthorityData: ca.PEM}},
			AuthInfos: map[string]*clientcmdapi.AuthInfo{"u": {ClientCertificateData: cert, ClientKeyData: key}},
			Contexts:  map[string]*clientcmdapi.Context{"x": {Cluster: "c", AuthInfo: "u"}}, CurrentContext: "x",
		})
		errs = append(errs, issueErr, err)
		return text
	}
	part := podnet.Part(nodeName(0), nodeAddress(0), v1.Kubernetes{PodCIDR: "10.0.0.0/8", ServiceCIDR: "172.20.0.0/16"})
	for path, content := range map[string][]byte{
		part.Files[0].Path: part.Files[0].Content, "/etc/kubernetes/kubelet.conf": kubeconfig("system:node:"+nodeName(0), "system:nodes"), "/work/keep": nil,
	} {
		errs = append(errs, os.MkdirAll(filepath.Dir(b.dir+path), 0o700), os.WriteFile(b.dir+path, content, 0o600))
	}
	b.Client, err = kube.Connect(kubeconfig("admin", "system:masters"), nil)
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	if err := wait.Until(ctx, 2*time.Minute, wait.Interval, b.Ping); err != nil {
		return err
	}
	return b.Grant(ctx, kube.PodNetworkAgent)
}

// send has the first pod send a packet to the last, on another node. The kernel reports one that its rules drop.
func (b *bench) send(port uint16) (passes bool, err error) {
	conn, err := net.DialUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(b.podAddress(0), 0)),
		net.UDPAddrFromAddrPort(netip.AddrPortFrom(b.podAddress(b.pods-1), port)))
	if err != nil {
		return false, err
	}
	defer conn.Close()
	if _, err = conn.Write(nil); errors.Is(err, syscall.EPERM) {
		return false, nil
	}
	return err == nil, err
}

func (b *bench) enforces() error {
	allowed, err := b.send(probePort)
	other, _ := b.send(probePort + 1)
	if err == nil && (!allowed || other) {
		return errors.New("the policies are not enforced")
	}
	return err
}

// measure times changes that shut the probe's way and open it again, from before each is sent. The baseline is the
// API's own answer to that write.
func (b *bench) measure(ctx context.Context, what string, set func(ctx context.Context, open bool) error) error {
	var writes, effects []time.Duration
	for i := range b.rounds + b.rounds%2 {
		time.Sleep(300 * time.Millisecond)
		open, began := i%2 == 1, time.Now()
		if err := set(ctx, open); err != nil {
			return err
		}
		writes = append(writes, time.Since(began))
		for passes, err := b.send(probePort); passes != open; passes, err = b.send(probePort) {
			if time.Sleep(time.Millisecond); err != nil || time.Since(began) > time.Minute {
				return errors.Join(fmt.Errorf("a change of %s took no effect", what), err)
			}
		}
		effects = append(effects, time.Since(began))
	}
	slices.Sort(writes)
	slices.Sort(effects)
	median, write := effects[len(effects)/2], writes[len(writes)/2]
	fmt.Printf("a change of %s takes effect in %s, and at most %s\n", what, median.Round(time.Millisecond), slices.Max(effects).Round(time.Millisecond))
	fmt.Printf("ratio: %.1f times the API's answer to the write, %s\n", float64(median)/float64(write), write.Round(100*time.Microsecond))
	return nil
}

func printMemory(pid int) error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return err
	}
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	fmt.Printf("the agent's resident memory was at most %d MiB\n", kib>>10)
	return err
}
