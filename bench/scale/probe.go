package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// run answers one script. Only the network probe speaks before its input has ended.
func (h *host) run(script string, in io.Reader, out io.Writer) error {
	if strings.HasPrefix(script, "perl -e ") {
		return answerProbe(in, out)
	}
	stdin, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	answer, err := h.answer(script, stdin)
	fmt.Fprint(out, answer)
	return err
}

// answerProbe plays a node on an open network, at which all that a cluster needs arrives in the first round.
func answerProbe(in io.Reader, out io.Writer) error {
	fmt.Fprintln(out, "ready 1500")
	rounds := bufio.NewScanner(in)
	for rounds.Scan() {
		fmt.Fprint(out, "tcp 6443\nreply 6443\ntcp 2379\ntcp 2380\ntcp 10250\nudp 8472 1500\nsent\n")
	}
	return rounds.Err()
}
