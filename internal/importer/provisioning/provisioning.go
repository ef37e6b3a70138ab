// Package provisioning imports what KCL exports for the AWS schemas of the provisioning system. Its documents give
// names and defaults only, so most meanings are inferred.
package provisioning

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
)

// Format returns the format.
func Format() importer.Format {
	return importer.Format{Name: "provisioning", Takes: "the YAML or JSON from `kcl run`, or a folder of such files", Convert: convert}
}

type converter struct {
	*importer.Import

	own     *v1.EC2
	servers []*server
	// defaults is a ServerDefaults_aws, and network a Provision_aws. Either may be nil.
	defaults, network *importer.Field
	// perms are the rules of the main network's security group.
	perms map[string]v1.Rule
}

type server struct {
	*importer.Field

	defaults   *importer.Field
	name, pool string
	// taskservs are by name.
	taskservs map[string]*importer.Field
}

// get returns the server's own field, or else that of the defaults.
func (s *server) get(key string) *importer.Field {
	if own := s.Get(key); own != nil {
		s.defaults.Lookup(key).Use()
		return own
	}
	return s.defaults.Get(key)
}

func (s *server) at(path ...string) importer.At {
	return append(importer.At{"pools", s.pool, "nodes", s.name}, path...)
}

func convert(im *importer.Import, path string) error {
	c := &converter{Import: im, own: &v1.EC2{}}
	im.Cluster.Provider.EC2 = c.own
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	for _, file := range files {
		if filepath.Ext(file) == ".k" {
			return im.Fail(file, document.Position{}, "this is KCL: export it with `kcl run`, and give the result")
		}
		root, err := im.ReadYAML(file)
		if err != nil {
			return err
		}
		if !c.search(root) {
			root.Skip(unrelated)
		}
	}
	if len(c.servers) == 0 {
		return im.Fail(path, document.Position{}, "there is no server here, which is a map with a hostname and provider: aws")
	}
	if im.Cluster.Name == "" {
		im.Cluster.Name = "provisioning"
		im.Comment(importer.At{"name"}, "The input has no main_name, so this name was chosen.")
	}
	for _, s := range c.servers {
		s.defaults = c.defaults
	}
	c.roles()
	c.region()
	c.networks()
	c.firewall()
	for _, s := range c.servers {
		pool := im.Cluster.Pools[s.pool]
		if _, taken := pool.Nodes[s.name]; taken {
			s.Get("hostname").Reject("is also that of another server")
		}
		importer.Put(&pool.Nodes, s.name, c.node(s))
		im.Cluster.Pools[s.pool] = pool
		if hostname := s.Get("hostname"); hostname.Text() != s.name {
			hostname.Note(s.at(), "%s is called %s, since a node cannot have that name", hostname.Text(), s.name)
		}
	}
	return nil
}

const unrelated = "it describes no server and no network on AWS"

// search finds servers, defaults and networks at any depth, and reports whether there were any.
func (c *converter) search(f *importer.Field) (found bool) {
	var parts []*importer.Field
	switch provider := strings.ToLower(strings.TrimSpace(f.Lookup("provider").Peek())); {
	case f.IsList():
		parts = f.Items()
	case !f.IsMap(), provider != "" && provider != "aws" && f.Lookup("hostname") != nil:
		return false
	case f.Lookup("hostname").Peek() != "" && (provider == "aws" || f.Lookup("title") != nil):
		c.servers = append(c.servers, &server{Field: f, name: importer.NodeName(f.Get("hostname").Text())})
		return true
	case provider == "aws" && c.defaults == nil && f.Lookup("servers") == nil && f.Lookup("main") == nil:
		c.defaults = f
		return true
	case c.network == nil && (f.Lookup("main").Lookup("vpc") != nil || f.Lookup("main").Lookup("cidr_block") != nil):
		c.network, found = f, true
		fallthrough
	default:
		parts = f.Entries()
	}
	for _, part := range parts {
		switch {
		case f == c.network && (part.Key == "main" || part.Key == "priv"), part.Kind == document.Null:
		case part.Key == "main_name" && c.Cluster.Name == "":
			c.Cluster.Name, found = importer.Name(part.Text()), true
		case c.search(part):
			found = true
		default:
			part.Skip(unrelated)
		}
	}
	return found
}

var (
	controlWord = regexp.MustCompile(`(?i)control|master|(^|[^a-z])cp([^a-z]|$)`)
	workerWord  = regexp.MustCompile(`(?i)worker|wrk`)
	// builtIn are the taskservs whose work Strake does by itself.
	builtIn = []string{"kubernetes", "k8s", "kubectl", "etcd", "containerd", "runc", "coredns", "resolv"}
)

// tasks returns a server's taskservs by name, and accounts for them.
func (s *server) tasks() map[string]*importer.Field {
	tasks := map[string]*importer.Field{}
	for _, task := range s.Get("taskservs").Items() {
		name := task.Peek()
		if task.IsMap() {
			name = task.Get("name").Peek()
		}
		if tasks[name] = task; slices.Contains(builtIn, name) || isNetwork(name) {
			task.Lookup("name").Use()
			for key, usual := range map[string]string{"install_mode": "library", "profile": "default", "target_save_path": ""} {
				if f := task.Lookup(key); f.Peek() == usual || key == "profile" && isRole(f.Peek()) {
					f.Use()
				}
			}
			task.SkipRest("Strake installs %s in its own way", name)
		} else {
			task.Skip("the export lacks the recipe of %s: write it under services", name)
		}
	}
	s.Get("clusters").SkipRest("the export lacks its definition: write it under addons")
	return tasks
}

func isRole(profile string) bool {
	return controlWord.MatchString(profile) || workerWord.MatchString(profile)
}

func isNetwork(name string) bool { return name == "cilium" || name == "calico" || name == "flannel" }

func (c *converter) roles() {
	reasons, k, kubernetes := map[*server]string{}, &c.Cluster.Kubernetes, false
	var controls []*server
	for _, s := range c.servers {
		tasks := s.tasks()
		s.taskservs = tasks
		task := cmp.Or(tasks["kubernetes"], tasks["k8s"])
		kubernetes = kubernetes || task != nil
		for _, cni := range []v1.CNI{v1.CNICilium, v1.CNICalico, v1.CNIFlannel} {
			if tasks[string(cni)] != nil {
				k.CNI = cmp.Or(k.CNI, cni)
				if k.CNI != cni {
					tasks[string(cni)].Skip("a cluster has one pod network, which is %s", k.CNI)
				}
			}
		}
		switch profile := task.Lookup("profile").Peek(); {
		case controlWord.MatchString(profile):
			s.pool, reasons[s] = "control", "by its kubernetes profile"
		case workerWord.MatchString(profile):
			s.pool, reasons[s] = "workers", "by its kubernetes profile"
		case tasks["etcd"] != nil:
			s.pool, reasons[s] = "control", "since it has etcd"
		case controlWord.MatchString(s.name):
			s.pool, reasons[s] = "control", "by its name"
		default:
			s.pool, reasons[s] = "workers", "since nothing marks it as a control plane"
		}
		if s.pool == "control" {
			controls = append(controls, s)
		}
	}
	if !kubernetes && controls == nil {
		c.Cluster.Kubernetes, c.Cluster.Pools = v1.Kubernetes{Install: new(false)}, map[string]v1.Pool{"servers": {}}
		c.servers[0].Guess(importer.At{"kubernetes", "install"}, "only machines are wanted, since no server has the taskserv kubernetes")
		for _, s := range c.servers {
			s.pool = "servers"
			for name, task := range s.taskservs {
				task.Skip("Strake installs %s only with Kubernetes: write it under services", name)
			}
		}
		return
	}
	if n := len(controls); n == 0 {
		c.servers[0].pool, reasons[c.servers[0]] = "control", "since it is the first and no other is one"
	} else if n%2 == 0 {
		controls[n-1].pool, reasons[controls[n-1]] = "workers", "to keep the number of control planes odd"
	}
	k.Version = importer.KubernetesVersion()
	c.Comment(importer.At{"kubernetes", "version"}, "The input has no version, so this one was chosen.")
	c.Cluster.Pools = map[string]v1.Pool{}
	for _, s := range c.servers {
		role := map[string]v1.Role{"control": v1.RoleControlPlane, "workers": v1.RoleWorker}[s.pool]
		c.Cluster.Pools[s.pool] = v1.Pool{Role: role}
		s.Get("hostname").Guess(s.at(), "%s is a %s, %s", s.name, strings.ReplaceAll(string(role), "-", " "), reasons[s])
	}
}
