package host

import (
	_ "embed"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/node/remote"
)

//go:embed users.sh
var usersScript string

func usersPart(s Spec, _ *Facts) Part {
	library := blockScript + usersScript
	names := slices.Sorted(maps.Keys(s.Node.Users))
	p := Part{
		Address: s.at("users"), Fields: map[string]string{},
		Script: library + remote.Call("keep_only", names...), verify: library, Undo: library + "keep_only",
	}
	for _, name := range names {
		var keys, shown []string
		for _, line := range s.Node.Users[name].PublicKeys {
			keys = append(keys, strings.TrimSpace(line))
			if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
				shown = append(shown, ssh.FingerprintSHA256(key))
			}
		}
		p.Fields[name] = strings.Join(firstFilled(shown, []string{"no keys"}), " ")
		p.Script += remote.Call("give_keys", name, block(keys...))
		p.verify += remote.Call("as_user", name, "read_keys", block(keys...))
	}
	return p
}
