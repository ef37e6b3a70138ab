package main

import (
	"bufio"
	"context"
	"encoding/json"

	"github.com/strake-k8s/strake/internal/node/probe/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// answerProbe plays a node on an open network, at which all that a cluster needs arrives in the first round.
func answerProbe(_ context.Context, call *rpc.Call, _ agent.Request) (rpc.None, error) {
	const mtu = 1500
	report := func(r agent.Report) {
		text, _ := json.Marshal(r) // It has only numbers, flags and text.
		call.Notef("%s", text)
	}
	report(agent.Report{Ready: true, MTU: mtu})
	rounds := bufio.NewScanner(call.Stream)
	for rounds.Scan() {
		for _, port := range []int{6443, 2379, 2380, 10250} {
			report(agent.Report{Arrived: agent.Packet{Kind: agent.TCP, Port: port}})
		}
		report(agent.Report{Arrived: agent.Packet{Kind: agent.Reply, Port: 6443}})
		report(agent.Report{Arrived: agent.Packet{Kind: agent.UDP, Port: 8472, Size: mtu}})
		report(agent.Report{Sent: true})
	}
	return rpc.None{}, rounds.Err()
}
