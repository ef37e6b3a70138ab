package host

import (
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/node/host/agent"
)

func usersPart(s Spec, _ *Facts) Part {
	p := Part{Address: s.at("users"), Fields: map[string]string{}, keys: map[string]string{}}
	for name, user := range s.Node.Users {
		var keys, shown []string
		for _, line := range user.PublicKeys {
			keys = append(keys, strings.TrimSpace(line))
			if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
				shown = append(shown, ssh.FingerprintSHA256(key))
			}
		}
		p.Fields[name], p.keys[name] = strings.Join(firstFilled(shown, []string{"no keys"}), " "), agent.Block(keys...)
	}
	p.Setup, p.Verify, p.Teardown = steps(agent.SetUsers.With(p.keys)), steps(agent.CheckUsers.With(p.keys)), steps(agent.SetUsers.With(nil))
	return p
}
