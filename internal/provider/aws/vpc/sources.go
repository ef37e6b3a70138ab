package vpc

import (
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// Sources returns whom groups, by name or id, let reach a TCP port. A group among planned counts with the rules that it
// is to have, and any other with those that it has now.
func (n *Network) Sources(port int, groups []string, planned []Group) (sources []string) {
	for _, name := range groups {
		var rules []Rule
		if i := slices.IndexFunc(planned, func(g Group) bool { return g.Name == name }); i >= 0 {
			rules = planned[i].Rules
		} else {
			rules, _ = n.Granted(n.GroupID(name)) // One that does not exist admits nobody.
		}
		for _, rule := range rules {
			if rule.Covers(Rule{Protocol: v1.TCP, First: port, Last: port, From: rule.From}) {
				sources = append(sources, rule.From)
			}
		}
	}
	return sources
}

// GivenRules shows the rules of those groups that are named by id, since no other change in a plan does.
func (n *Network) GivenRules(groups []string) (fields []engine.Field) {
	for _, id := range groups {
		if !aws.IsID(id, "sg") {
			continue
		}
		rules, _ := n.Granted(id) // The plan refuses one that does not exist.
		for _, rule := range sortRules(rules) {
			fields = append(fields, engine.Field{Path: id + ".rule", To: rule.String()})
		}
	}
	return fields
}
