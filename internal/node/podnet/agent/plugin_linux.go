package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/podnet/policy"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// socketPath is where the CNI plugin finds the agent.
	socketPath = "/run/strake-pod-network/admit.sock"
	// admitTimeout outlasts a restart of the agent. After it the pod fails to start, and the kubelet tries again.
	admitTimeout = 20 * time.Second
)

// admission is the plugin's request, and verdict the agent's answer. An agent may be older than the plugin, so fields are
// only added.
type (
	admission struct {
		UID     string     `json:"uid"`
		Address netip.Addr `json:"address"`
	}
	verdict struct {
		Error string `json:"error,omitempty"`
	}
)

// serveAdmissions answers the plugin until ctx ends.
func serveAdmissions(ctx context.Context, enforcer *policy.Enforcer) error {
	if err := system.Remove(socketPath); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socketPath)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				go answer(ctx, conn, enforcer)
			} else {
				_ = system.Sleep(ctx, 100*time.Millisecond)
			}
		}
	}()
	return os.Chmod(socketPath, 0o600)
}

func answer(ctx context.Context, conn net.Conn, enforcer *policy.Enforcer) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, admitTimeout/2)
	defer cancel()
	var request admission
	var reply verdict
	err := json.NewDecoder(conn).Decode(&request)
	if err == nil {
		err = enforcer.Admit(ctx, request.UID, request.Address)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(reply) // The plugin takes no answer for a refusal.
}

// RunPlugin is the CNI plugin that holds a new pod back until the agent has its rules in the kernel. It reports a failure
// on stdout too, as the runtime expects.
func RunPlugin(ctx context.Context, _ []string) error {
	err := plugin(ctx, os.Stdin, os.Stdout)
	if err != nil {
		const tryAgainLater = 11
		_ = json.NewEncoder(os.Stdout).Encode(struct {
			Code    int    `json:"code"`
			Message string `json:"msg"`
		}{tryAgainLater, err.Error()})
	}
	return err
}

func plugin(ctx context.Context, in io.Reader, out io.Writer) error {
	switch os.Getenv("CNI_COMMAND") {
	case "VERSION":
		_, err := fmt.Fprintf(out, `{"cniVersion": %q, "supportedVersions": [%[1]q]}`, cniVersion)
		return err
	case "ADD":
	default:
		return nil
	}
	var config struct{ PrevResult json.RawMessage }
	var result struct {
		IPs []struct{ Address netip.Prefix }
	}
	if json.NewDecoder(in).Decode(&config) != nil || json.Unmarshal(config.PrevResult, &result) != nil || len(result.IPs) == 0 {
		return errors.New("no earlier plugin has given the pod an address")
	}
	request := admission{Address: result.IPs[0].Address.Addr()}
	for argument := range strings.SplitSeq(os.Getenv("CNI_ARGS"), ";") {
		if uid, ok := strings.CutPrefix(argument, "K8S_POD_UID="); ok {
			request.UID = uid
		}
	}
	if err := admit(ctx, request); err != nil {
		return fmt.Errorf("the pod cannot start until NetworkPolicy covers it: %w; see `journalctl -u %s`", err, Unit)
	}
	_, err := out.Write(config.PrevResult)
	return err
}

func admit(ctx context.Context, request admission) error {
	deadline := time.Now().Add(admitTimeout)
	for {
		err := ask(ctx, request, deadline)
		if err == nil || time.Now().After(deadline) || system.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

func ask(ctx context.Context, request admission, deadline time.Time) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socketPath)
	if err != nil {
		return fmt.Errorf("the agent does not run: %w", err)
	}
	defer conn.Close()
	var reply verdict
	if err := errors.Join(conn.SetDeadline(deadline.Add(admitTimeout)), json.NewEncoder(conn).Encode(request), json.NewDecoder(conn).Decode(&reply)); err != nil {
		return err
	}
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return nil
}
