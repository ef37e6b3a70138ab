package kubespray

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
)

// bastion returns the host through which Kubespray reaches all others, or nil. It may be a node too.
func (inv *inventory) bastion() *host {
	if i := slices.IndexFunc(inv.hosts, func(h *host) bool { return h.name == "bastion" || h.in("bastion") != nil }); i >= 0 {
		return inv.hosts[i]
	}
	return nil
}

func (h *host) address() string {
	if address := h.text("ansible_ssh_host", "ansible_host"); address != "" {
		return address
	}
	if strings.Contains(h.name, "_") {
		return cmp.Or(h.text("ip"), h.name)
	}
	return h.name
}

func (h *host) login() v1.SSH {
	ssh := v1.SSH{User: h.text("ansible_ssh_user", "ansible_user"), PrivateKey: h.text("ansible_ssh_private_key_file", "ansible_private_key_file")}
	port := h.text("ansible_ssh_port", "ansible_port")
	// HOST:PORT is the host's own ansible_port, so it wins over that of a group.
	sets := func(layer *importer.Field) bool { return layer.Lookup("ansible_port") != nil }
	if h.port != "" && h.effective("ansible_ssh_port") == nil && !slices.ContainsFunc(h.layers[h.inherited:], sets) {
		port = h.port
	}
	if port != "" {
		var err error
		if ssh.Port, err = strconv.Atoi(port); err != nil {
			cmp.Or(h.get("ansible_ssh_port", "ansible_port"), h.listings[0].field).Reject("must be a port")
		}
	}
	return ssh
}

func (h *host) ssh(bastion *host) v1.SSH {
	ssh := h.login()
	if bastion != nil && bastion != h {
		login := bastion.login()
		ssh.Bastion = &v1.Bastion{Address: bastion.address(), User: login.User, Port: login.Port, PrivateKey: login.PrivateKey}
	}
	for _, name := range []string{"ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"} {
		if f := h.get(name); !parseSSH(h.render(f)).applyTo(&ssh) {
			f.Alter("of ssh's options, Strake takes only the login, one jump host and the checking of host keys")
		}
	}
	if ssh.Bastion != nil && ssh.Bastion.PrivateKey == ssh.PrivateKey {
		ssh.Bastion.PrivateKey = ""
	}
	return ssh
}

// sshLine is a command line of ssh's.
type sshLine struct {
	// options have the names that ssh_config gives them, in lower case.
	options  map[string]string
	operands []string
	// unread says that a part of the line is in neither.
	unread bool
}

var flagNames = map[byte]string{'J': "proxyjump", 'i': "identityfile", 'l': "user", 'p': "port", 'W': "-W", 'F': "-F"}

func parseSSH(text string) sshLine {
	words, closed := importer.Words(text)
	line := sshLine{options: map[string]string{}, unread: !closed}
	for i := 0; i < len(words); i++ {
		word := words[i].Text
		if len(word) < 2 || word[0] != '-' {
			line.operands = append(line.operands, word)
			continue
		}
		name, value := flagNames[word[1]], word[2:]
		if name == "" && word[1] != 'o' {
			line.unread = line.unread || word != "-q"
			continue
		}
		if value == "" && i+1 < len(words) {
			i++
			value = words[i].Text
		}
		if end := strings.IndexAny(value, "= "); name == "" && end > 0 {
			name, value = strings.ToLower(value[:end]), strings.TrimLeft(value[end:], "= ")
		}
		// Of two values, ssh takes the first.
		line.options[name] = cmp.Or(line.options[name], value)
	}
	return line
}

// applyTo reports whether ssh then says all that the line does.
func (line sshLine) applyTo(ssh *v1.SSH) (whole bool) {
	whole = !line.unread && len(line.operands) == 0
	for name, value := range line.options {
		ok := true
		switch name {
		case "proxyjump":
			ok = jump(ssh, value)
		case "proxycommand":
			ok = proxyCommand(ssh, value)
		case "identityfile":
			ssh.PrivateKey = cmp.Or(ssh.PrivateKey, value)
		case "user":
			ssh.User = cmp.Or(ssh.User, value)
		case "port":
			port, err := strconv.Atoi(value)
			ssh.Port, ok = cmp.Or(ssh.Port, port), err == nil
		case "stricthostkeychecking":
			if slices.Contains([]string{"no", "off", "false", "accept-new"}, strings.ToLower(value)) {
				ssh.HostKeys = v1.HostKeysAcceptNew
			}
		case "userknownhostsfile":
			if value != "/dev/null" {
				ssh.KnownHosts = value
			}
		default:
			ok = false
		}
		whole = whole && ok
	}
	return whole
}

// jump reads [USER@]HOST[:PORT].
func jump(ssh *v1.SSH, destination string) bool {
	if destination == "none" {
		ssh.Bastion = nil
		return true
	}
	to, err := url.Parse("ssh://" + strings.TrimPrefix(destination, "ssh://"))
	if err != nil || to.Hostname() == "" || strings.Contains(destination, ",") {
		return false
	}
	port, _ := strconv.Atoi(to.Port())
	ssh.Bastion = &v1.Bastion{Address: to.Hostname(), User: to.User.Username(), Port: port}
	return true
}

// proxyCommand reads a jump in its older form, ssh -W %h:%p HOST.
func proxyCommand(ssh *v1.SSH, command string) bool {
	if command == "none" {
		return jump(ssh, command)
	}
	inner := parseSSH(command)
	if len(inner.operands) != 2 || inner.operands[0] != "ssh" || inner.options["-W"] == "" || !jump(ssh, inner.operands[1]) || ssh.Bastion == nil {
		return false
	}
	bastion := ssh.Bastion
	login := v1.SSH{User: bastion.User, Port: bastion.Port}
	inner.operands = nil
	delete(inner.options, "-W")
	whole := inner.applyTo(&login)
	bastion.User, bastion.Port, bastion.PrivateKey = login.User, login.Port, login.PrivateKey
	// What the command says of host keys holds for the bastion alone, so it must not loosen the node's.
	return whole && login.Bastion == nil && login.HostKeys == "" && login.KnownHosts == ""
}
