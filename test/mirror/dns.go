package main

import (
	"net"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/net/ipv4"
)

const domain = "mirror.test"

// answerNames gives the mirror's names the address at which they were asked for. A local machine with no route out
// reaches only its network's first address, which is also its resolver, so no one address would serve all.
func answerNames(listener net.PacketConn) {
	conn := ipv4.NewPacketConn(listener)
	if conn.SetControlMessage(ipv4.FlagDst, true) != nil {
		return
	}
	packet := make([]byte, 4096)
	for {
		size, control, client, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		if reply, err := answer(query, control.Dst).Pack(); err == nil {
			_, _ = conn.WriteTo(reply, &ipv4.ControlMessage{Src: control.Dst}, client)
		}
	}
}

func answer(query dnsmessage.Message, address net.IP) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true},
		Questions: query.Questions,
	}
	switch {
	case !strings.HasSuffix("."+strings.ToLower(question.Name.String()), "."+domain+"."):
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.AResource{A: [4]byte(address.To4())},
		}}
	}
	return reply
}
