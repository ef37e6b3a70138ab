package decortsim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/sandbox"
)

const (
	groupParams    = "workerNum workerCpu workerRam workerDisk workerSepId workerSepPool labels taints annotations userData"
	documentParams = "initConfiguration clusterConfiguration joinConfiguration kubeletConfiguration kubeProxyConfiguration"
	createParams   = "name desc rgId k8ciId networkPlugin workerGroupName masterNum masterCpu masterRam masterDisk masterSepId " +
		"masterSepPool extnetId vinsId withLB highlyAvailableLB extnetOnly lbSysctlParams additionalSANs " + groupParams + " " + documentParams
)

var (
	pairShape  = regexp.MustCompile(`^[^=\s]+=`)
	taintShape = regexp.MustCompile(`^[^=:\s]+=[^=:\s]*:(NoSchedule|PreferNoSchedule|NoExecute)$`)
)

func keyed(pairs []string) map[string]string {
	values := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return values
}

func (p *params) shaped(name string, shape *regexp.Regexp) []string {
	items := p.list(name)
	for _, item := range items {
		p.valid(shape.MatchString(item), "%q is not valid in %s.", item, name)
	}
	return items
}

func (p *params) objects(name string) []string {
	items := p.list(name)
	for _, item := range items {
		p.valid(json.Unmarshal([]byte(item), new(map[string]string)) == nil, "%s holds something other than JSON objects.", name)
	}
	return items
}

func (p *params) userData() string {
	p.valid(yaml.Unmarshal([]byte(p.text("userData")), new(object)) == nil, "userData is not a YAML map.")
	return p.text("userData")
}

func (p *params) machines(prefix string) (g *Group, num int) {
	g = &Group{
		CPU: p.number(prefix+"Cpu", 1), RAM: p.number(prefix+"Ram", 1024), Disk: cmp.Or(p.number(prefix+"Disk", 0), imageDisk),
		SEP: p.number(prefix+"SepId", 0),
	}
	if g.SEP != 0 {
		g.SEPPool = p.text(prefix + "SepPool")
	}
	num = p.number(prefix+"Num", 1)
	p.valid(num > 0 && g.CPU > 0 && g.RAM > 0, "%sNum, %[1]sCpu and %[1]sRam start at 1.", prefix)
	return g, num
}

func (p *params) workerGroup(nameKey string) (*Group, int) {
	g, num := p.machines("worker")
	g.Name, g.UserData = p.required(nameKey), p.userData()
	g.Labels, g.Annotations, g.Taints = p.shaped("labels", pairShape), p.shaped("annotations", pairShape), p.shaped("taints", taintShape)
	p.valid(len(strings.TrimSpace(g.Name)) >= 3, "A group's name has 3 characters or more.")
	return g, num
}

func (s *Sim) roomFor(p *params, c *Cluster, more int) bool {
	limit := s.catalog.item(c.CatalogItem).MaxWorkers
	return p.valid(limit == 0 || c.workers()+more <= limit, "The catalogue item allows %d workers.", limit)
}

func (s *Sim) create(p *params) any {
	c := &Cluster{
		Name: p.required("name"), Description: p.text("desc"), Plugin: p.required("networkPlugin"), Status: "CREATING", TechStatus: "STOPPED",
		ResourceGroup: p.id("rgId"), CatalogItem: p.id("k8ciId"), VINS: p.number("vinsId", 0),
		ExternalNetwork: cmp.Or(p.number("extnetId", 0), s.catalog.ExternalNetworks[0]), ExternalOnly: p.flag("extnetOnly", false),
		Balancer: p.flag("withLB", true), HA: p.flag("highlyAvailableLB", false), Sysctls: p.objects("lbSysctlParams"),
		SANs: p.list("additionalSANs"), OIDCCertificate: p.files["oidcCertificate"].Content, Documents: map[string]string{},
		created: time.Now(),
	}
	for name := range strings.FieldsSeq(documentParams) {
		if document := p.text(name); document != "" {
			p.valid(json.Unmarshal([]byte(document), new(object)) == nil, "%s is not a JSON object.", name)
			c.Documents[name] = document
		}
	}
	masters, masterNum := p.machines("master")
	first, workerNum := p.workerGroup("workerGroupName")
	if !s.admits(p, c, masterNum) || !s.roomFor(p, c, workerNum) {
		return nil
	}

	c.ID, c.service, masters.ID, first.ID = s.newID(), s.newID(), s.newID(), s.newID()
	masters.Name, c.Masters, c.Workers = "master", masters, []*Group{first}
	if c.ownVINS = c.VINS == 0 && !c.ExternalOnly; c.ownVINS {
		c.VINS = s.newID()
	}
	if c.Balancer {
		c.balancer = s.newID()
		for range 3 {
			c.frontends = append(c.frontends, s.sandbox.PublicAddress().String())
		}
	}
	s.addNodes(c, masters, masterNum)
	s.addNodes(c, first, workerNum)
	s.clusters = append(s.clusters, c)

	name, _ := json.Marshal(c.Name)
	result := fmt.Sprintf("[%d, %s]", c.ID, name)
	if s.dialect.Result != "" {
		result = strings.ReplaceAll(s.dialect.Result, "%d", fmt.Sprint(c.ID))
	}
	t, failure := s.newTask("deploying the machines", result), s.takeFailure()
	s.begin(c, 8*time.Minute, &work{calls: 4, serves: failure == "", task: t, finish: func() string {
		if _, err := s.sandbox.Clusters.Access(c.key()); failure == "" && err != nil && !errors.Is(err, sandbox.ErrNoAPIServer) {
			failure = err.Error()
		}
		if c.Status, c.TechStatus = "ENABLED", "STARTED"; failure != "" {
			c.Status, c.TechStatus, c.Workers, masters.Nodes, c.balancer = "MODELED", "STOPPED", nil, nil, 0
		}
		return failure
	}})
	return t.id
}

func (s *Sim) takeFailure() string {
	failure := s.failure
	s.failure = ""
	return failure
}

func (s *Sim) admits(p *params, c *Cluster, masters int) bool {
	item := s.catalog.item(c.CatalogItem)
	p.known("Resource group", c.ResourceGroup, s.catalog.ResourceGroups)
	p.known("External network", c.ExternalNetwork, s.catalog.ExternalNetworks)
	p.known("ViNS", c.VINS, append(s.allVINSes(), 0))
	p.check(!item.Disabled, http.StatusNotFound, "K8CI %d not found.", c.CatalogItem)
	p.valid(slices.Contains(item.Plugins, c.Plugin), "The catalogue item has no plugin %s.", c.Plugin)
	p.valid(masters%2 == 1 && masters <= cmp.Or(item.MaxMasters, 5), "masterNum is 1, 3 or 5, within the catalogue item's limit.")
	p.valid(c.Balancer || !c.HA && len(c.Sysctls) == 0, "Settings of a load balancer need withLB.")
	taken := slices.ContainsFunc(s.clusters, func(other *Cluster) bool {
		return other.Name == c.Name && other.ResourceGroup == c.ResourceGroup && other.Status != "DESTROYED" && other.Status != "DELETED"
	})
	return p.check(!taken || !s.dialect.UniqueNames, http.StatusConflict, "The name %s is taken.", c.Name)
}
