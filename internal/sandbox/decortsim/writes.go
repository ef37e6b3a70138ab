package decortsim

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

func (s *Sim) writes() map[string]method {
	return map[string]method{
		"k8s/create":                    {s.create, createParams},
		"k8s/update":                    {s.on(s.update, "ENABLED"), "k8sId name desc"},
		"k8s/delete":                    {s.on(s.delete, "ENABLED", "DISABLED", "CREATED", "MODELED", "DELETED"), "k8sId permanently"},
		"k8s/restore":                   {s.on(s.shift(State{"RESTORING", ""}, State{"DISABLED", "STOPPED"}), "DELETED"), "k8sId"},
		"k8s/enable":                    {s.on(s.shift(State{"ENABLING", ""}, State{"ENABLED", ""}), "DISABLED", "CREATED"), "k8sId"},
		"k8s/disable":                   {s.on(s.shift(State{"DISABLING", ""}, State{"DISABLED", ""}), "ENABLED"), "k8sId"},
		"k8s/start":                     {s.on(s.shift(State{"", "STARTING"}, State{"", "STARTED"}), "ENABLED"), "k8sId"},
		"k8s/stop":                      {s.on(s.shift(State{"", "STOPPING"}, State{"", "STOPPED"}), "ENABLED"), "k8sId"},
		"k8s/workersGroupAdd":           {s.on(s.addGroup, "ENABLED"), "k8sId name " + groupParams},
		"k8s/workersGroupDelete":        {s.onGroup(s.deleteGroup), "k8sId workersGroupId"},
		"k8s/workerAdd":                 {s.onGroup(s.addWorkers), "k8sId workersGroupId num"},
		"k8s/deleteWorkerFromGroup":     {s.onGroup(s.deleteWorker), "k8sId workersGroupId workerId"},
		"k8s/updateWorkerNodesMetaData": {s.onGroup(setUserData), "k8sId workersGroupId userData"},
		"lb/updateSysctParams":          {s.setSysctls(false), "lbId sysctlParams"},
		"lb/updateSysctlParams":         {s.setSysctls(true), "lbId sysctlParams"},
	}
}

func (s *Sim) find(p *params) *Cluster {
	id := p.id("k8sId")
	i := slices.IndexFunc(s.clusters, func(c *Cluster) bool { return c.ID == id && (c.Status != "DESTROYED" || !s.dialect.Forgetful) })
	if !p.check(i >= 0, http.StatusNotFound, "K8s %d not found.", id) {
		return nil
	}
	return s.clusters[i]
}

// on runs a write if the cluster is at rest in one of the statuses.
func (s *Sim) on(write func(*params, *Cluster) any, statuses ...string) handler {
	return func(p *params) any {
		c := s.find(p)
		if c == nil {
			return nil
		}
		if c.work != nil || !slices.Contains(statuses, c.Status) {
			return refuse(http.StatusConflict, "K8s %d is %s and %s.", c.ID, c.Status, c.TechStatus)
		}
		return write(p, c)
	}
}

func (p *params) needsRunning(c *Cluster) bool {
	return p.check(c.running(), http.StatusConflict, "K8s %d is not started.", c.ID)
}

func (s *Sim) onGroup(write func(*params, *Cluster, *Group) any) handler {
	return s.on(func(p *params, c *Cluster) any {
		id := p.id("workersGroupId")
		i := slices.IndexFunc(c.Workers, func(g *Group) bool { return g.ID == id })
		if !p.needsRunning(c) || !p.check(i >= 0, http.StatusNotFound, "Workers group %d not found.", id) {
			return nil
		}
		return write(p, c, c.Workers[i])
	}, "ENABLED")
}

func (c *Cluster) enter(state State) {
	c.Status, c.TechStatus = cmp.Or(state.Status, c.Status), cmp.Or(state.TechStatus, c.TechStatus)
}

// shift takes a cluster through one state to another. What a state leaves empty stays.
func (s *Sim) shift(through, to State) func(*params, *Cluster) any {
	return func(_ *params, c *Cluster) any {
		c.enter(through)
		c.deleted = time.Time{}
		s.begin(c, time.Minute, &work{serves: to.TechStatus == "STARTED", finish: func() string {
			if c.enter(to); c.Status == "DELETED" || c.Status == "DESTROYED" {
				c.deleted = time.Now()
			}
			return ""
		}})
		return true
	}
}

func (s *Sim) update(p *params, c *Cluster) any {
	c.Name, c.Description, c.updated = cmp.Or(p.text("name"), c.Name), cmp.Or(p.text("desc"), c.Description), time.Now()
	return true
}

func (s *Sim) delete(p *params, c *Cluster) any {
	p.required("permanently")
	permanently := p.flag("permanently", false)
	switch {
	case !p.check(permanently || c.Status != "DELETED", http.StatusConflict, "K8s %d is deleted already.", c.ID):
		return nil
	case permanently:
		return s.shift(State{"DESTROYING", "STOPPED"}, State{"DESTROYED", ""})(p, c)
	}
	return s.shift(State{"DELETING", "STOPPED"}, State{"DELETED", ""})(p, c)
}

// grow runs what adds workers, at once or as a task, and answers as the dialect does.
func (s *Sim) grow(c *Cluster, add func() any) any {
	if s.dialect.Async {
		t, failure := s.newTask("adding workers", "true"), s.takeFailure()
		s.begin(c, 3*time.Minute, &work{calls: 2, task: t, finish: func() string {
			if failure == "" {
				add()
				s.changed(c)
			}
			return failure
		}})
		return t.id
	}
	answer := add()
	if s.changed(c); s.dialect.Terse {
		return true
	}
	return answer
}

// changed holds a cluster whose workers have changed in a transition, until the real ones behind it have too.
func (s *Sim) changed(c *Cluster) {
	c.TechStatus = "RECONFIGURING"
	s.begin(c, 0, &work{serves: true, finish: func() string {
		c.TechStatus = "STARTED"
		return ""
	}})
}

func (s *Sim) addGroup(p *params, c *Cluster) any {
	g, num := p.workerGroup("name")
	taken := slices.ContainsFunc(c.Workers, func(other *Group) bool { return other.Name == g.Name })
	if !p.needsRunning(c) || !s.roomFor(p, c, num) || !p.check(!taken, http.StatusConflict, "The group %s exists.", g.Name) {
		return nil
	}
	return s.grow(c, func() any {
		g.ID, c.Workers = s.newID(), append(c.Workers, g)
		s.addNodes(c, g, num)
		return g.ID
	})
}

func (s *Sim) deleteGroup(p *params, c *Cluster, g *Group) any {
	if p.check(len(c.Workers) > 1, http.StatusConflict, "The last group cannot be deleted.") {
		c.Workers = slices.DeleteFunc(c.Workers, func(other *Group) bool { return other == g })
		s.changed(c)
	}
	return true
}

func (s *Sim) addWorkers(p *params, c *Cluster, g *Group) any {
	num := p.number("num", 1)
	if !p.valid(num > 0, "num starts at 1.") || !s.roomFor(p, c, num) {
		return nil
	}
	return s.grow(c, func() any { return s.addNodes(c, g, num) })
}

func (s *Sim) deleteWorker(p *params, c *Cluster, g *Group) any {
	id := p.id("workerId")
	i := slices.IndexFunc(g.Nodes, func(n Node) bool { return n.ID == id })
	if p.check(i >= 0, http.StatusNotFound, "Worker %d is not in the group.", id) &&
		p.check(len(g.Nodes) > 1, http.StatusConflict, "A group's last worker cannot be deleted.") {
		g.Nodes = slices.Delete(g.Nodes, i, i+1)
		s.changed(c)
	}
	return true
}

func setUserData(p *params, _ *Cluster, g *Group) any {
	p.required("userData")
	if userData := p.userData(); p.mistake == nil {
		g.UserData = userData
	}
	return true
}

func (s *Sim) balanced(p *params) *Cluster {
	id := p.id("lbId")
	i := slices.IndexFunc(s.clusters, func(c *Cluster) bool { return c.balancer == id && id != 0 && c.Status != "DESTROYED" })
	if !p.check(i >= 0, http.StatusNotFound, "Load balancer %d not found.", id) {
		return nil
	}
	return s.clusters[i]
}

func (s *Sim) setSysctls(respelt bool) handler {
	return func(p *params) any {
		p.check(respelt == s.dialect.Respelt, http.StatusNotFound, "no such method")
		p.required("sysctlParams")
		sysctls := p.objects("sysctlParams")
		if c := s.balanced(p); c != nil {
			c.Sysctls = sysctls
		}
		return true
	}
}
