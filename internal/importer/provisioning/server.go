package provisioning

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// retire lists a field that has no counterpart, unless it is empty or off.
func retire(f *importer.Field, reason string) {
	if text := strings.ToLower(f.Peek()); f.IsMap() || f.IsList() || text != "" && text != "false" {
		f.Skip("%s", reason)
	}
	f.Use()
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

func on(f *importer.Field) *bool {
	if f.Bool() {
		return new(true)
	}
	return nil
}

func (c *converter) node(s *server) v1.Node {
	var node v1.Node
	s.get("provider").Use()
	for _, name := range s.Get("extra_hostnames").Texts() {
		if name != s.name {
			node.ExtraHostnames = append(node.ExtraHostnames, name)
		}
	}
	node.Tags = tags(s.get("labels"))
	if title := s.Get("title"); title.Text() != s.name {
		nameTag(&node.Tags, title)
	}
	if node.Skip = on(s.get("not_use")); node.Skip != nil {
		s.get("not_use").Guess(s.at("skip"), "not_use leaves the server alone, and does not delete it")
	}
	node.Protect, node.EC2.StopProtection = on(s.get("lock")), on(s.get("disable_stop"))
	node.TimeZone = s.get("time_zone").Text()
	node.DNS = v1.DNS{
		Servers: words(s.get("primary_dns").Text() + " " + s.get("secondary_dns").Text()),
		Search:  words(s.get("domains_search").Text()), Domain: s.get("main_domain").Text(),
	}
	s.size(&node)
	s.image(&node)
	s.login(&node)
	c.liveness(s, &node)
	s.storages(&node)
	c.place(s, &node)

	retire(s.get("scale"), "its schema is not published; a change of machine resizes a node")
	retire(s.get("fix_local_hosts"), "Strake changes no file of this computer's")
	retire(s.get("network_utility_ipv4"), "EC2 has no utility network")
	retire(s.get("network_utility_ipv6"), "EC2 has no utility network")
	retire(s.get("prov_settings_clean"), "Strake reads the network from AWS at each plan")
	if c.network != nil {
		s.get("prov_settings").Use()
	} else {
		retire(s.get("prov_settings"), "export that file into the same folder, and give the folder")
	}
	return node
}

var (
	shorthandTag = regexp.MustCompile(`\{\s*Key\s*=\s*([^,{}]+?)\s*,\s*Value\s*=\s*([^{}]*?)\s*\}`)
	plainTag     = regexp.MustCompile(`([^=:,{}\[\]\s]+)\s*[=:]\s*([^,{}\[\]\s]*)`)
)

// tags reads the AWS CLI's {Key=a,Value=b},{...}, or a=b,c=d.
func tags(f *importer.Field) map[string]string {
	var all map[string]string
	add := func(name, value string) {
		if earlier, taken := all[name]; importer.IsSecret(name, value) || importer.IsSecret("", name+":"+value) {
			f.Alter("%s seems to be a secret, and Strake copies none", name)
		} else if mistake := aws.CheckTag(name, value); mistake != "" {
			f.Alter("%s is left out: %s", name, mistake)
		} else if taken && earlier != value {
			f.Alter("it has two values for %s", name)
		} else {
			importer.Set(&all, name, value)
		}
	}
	if f.IsMap() {
		for _, entry := range f.Entries() {
			add(entry.Key, entry.Text())
		}
		return all
	}
	form := plainTag
	if strings.Contains(f.Text(), "Key") && strings.Contains(f.Text(), "{") {
		form = shorthandTag
	}
	for _, term := range form.FindAllStringSubmatch(f.Text(), -1) {
		add(strings.Trim(term[1], `"'`), strings.Trim(term[2], `"'`))
	}
	if strings.Trim(form.ReplaceAllString(f.Text(), ""), "[], ") != "" {
		f.Alter("a part of it is not of the form {Key=NAME,Value=TEXT}")
	}
	return all
}

func nameTag(tags *map[string]string, f *importer.Field) {
	if f.Screen() == nil {
		return
	}
	if other, taken := (*tags)["Name"]; taken && f.Text() != "" && other != f.Text() {
		f.Skip("it would be the tag Name, which labels sets")
	} else if mistake := aws.CheckTag("Name", f.Text()); mistake != "" {
		f.Skip("it would be the tag Name, and %s", mistake)
	} else if f.Text() != "" {
		importer.Set(tags, "Name", f.Text())
	}
}

func (s *server) size(node *v1.Node) {
	needs := s.get("reqplan")
	if node.Machine.Type = s.get("plan").Text(); node.Machine.Type != "" {
		needs.Skip("plan names the type")
		return
	}
	if needs == nil {
		return
	}
	node.Machine.CPU, node.Machine.Arch = v1.Quantity(fmt.Sprint(cmp.Or(needs.Get("cores").Int(), 1))), v1.Arch(needs.Get("arch").Text())
	if memory := needs.Get("memory"); memory.Int() >= 256 {
		node.Machine.Memory = importer.MiB(memory.Int())
		memory.Guess(s.at("machine", "memory"), "memory is in MiB")
	} else {
		node.Machine.Memory = importer.GiB(memory.Int())
		memory.Guess(s.at("machine", "memory"), "so small a memory is in GiB")
	}
	wanted := &node.EC2.Requirements
	wanted.Interfaces = needs.Get("infaces").Int()
	if generation := needs.Get("gen").Text(); generation != "current" {
		wanted.Generation = v1.EC2Generation(generation)
	}
	if ena := needs.Get("ena").Text(); ena != "supported,required" {
		for _, kind := range words(ena) {
			wanted.ENA = append(wanted.ENA, v1.EC2ENA(kind))
		}
	}
	if !needs.Get("scale").BoolOr(true) {
		wanted.Exact = new(true)
		needs.Get("scale").Guess(s.at("ec2", "requirements", "exact"), "scale: false allows no larger type")
	}
}

func (s *server) image(node *v1.Node) {
	search := s.get("storage_os_find")
	if given := s.get("storage_os").Text(); given != "" && given != "find" {
		node.Image = given
		search.Use()
		return
	}
	for term := range strings.SplitSeq(search.Text(), "|") {
		key, value, _ := strings.Cut(term, ":")
		switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); {
		case key == "":
		case key == "name" && slices.Contains(config.Systems(), value):
			node.Image = value
		case key == "name":
			node.Image = "*" + strings.Trim(value, "*") + "*"
			search.Guess(s.at("image"), "the image's name holds %s", value)
		case key == "arch":
			node.Machine.Arch = cmp.Or(node.Machine.Arch, v1.Arch(value))
		default:
			search.Alter("Strake searches only by name and arch")
		}
	}
}

func (s *server) sshPort() int { return cmp.Or(s.get("user_ssh_port").Int(), 22) }

func (s *server) login(node *v1.Node) {
	user := cmp.Or(s.get("user").Text(), "admin")
	node.SSH = v1.SSH{User: user, Port: s.get("user_ssh_port").Int()}
	if installer := s.get("installer_user").Text(); installer != user && installer != "${user}" {
		node.SSH.InstallerUser = installer
	}
	if home := s.get("user_home"); home.Text() != "/home/"+user && home.Text() != "/home/${user}" {
		retire(home, "Strake keeps nothing in an account's home")
	}
	if key := s.get("user_ssh_key_path"); key.Text() != "" {
		node.SSH.PrivateKey = strings.TrimSuffix(key.Text(), ".pub")
		key.Guess(s.at("ssh", "privateKey"), "this is the private half of the account's key")
	}
	node.EC2.KeyPair = s.get("ssh_key_name").Text()
	retire(s.get("ssh_key_path"), "Strake needs no key pair; to import one, give its .pub file as ec2.keyPairFile")
}

func (c *converter) liveness(s *server, node *v1.Node) {
	seconds := func(key string) v1.Duration {
		if n := s.get(key).Int(); n > 0 {
			return v1.Duration(fmt.Sprint(n, "s"))
		}
		return ""
	}
	node.Liveness = v1.Liveness{Interval: seconds("running_wait"), Timeout: seconds("running_timeout")}
	// Strake opens the port that it probes to access.ssh.
	if port := s.get("liveness_port").Int(); port != 0 && port != s.sshPort() {
		if within(c.Cluster.Access.SSH, c.admitted(port)) {
			node.Liveness.Port = port
		} else {
			s.get("liveness_port").Skip("the security group does not open it, so Strake probes the SSH port")
		}
	}
	address := s.get("liveness_ip")
	if _, err := netip.ParseAddr(address.Text()); err == nil {
		node.Liveness.Address = address.Text()
	} else if !strings.Contains(address.Text(), "network_public_ip") {
		retire(address, "it is not an address, so Strake probes the machine's own")
	}
}
