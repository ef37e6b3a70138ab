package config

import (
	"slices"
	"strings"
)

// features lists every Feature. Those of a node can be written at every level that a node inherits from.
var features = []Feature{
	FeatureImage, FeatureCPU, FeatureMemory, FeatureCount, FeatureAddress, FeaturePrivateAddress, FeatureDiskSize,
	FeatureDiskDevice, FeatureSSHPort, FeatureHostKeys, FeatureKnownHosts, FeatureBastion, FeatureInstallerUser,
	FeatureStopped, FeatureAccessAPI, FeatureAccessSSH, FeatureLoadBalancers, FeatureFirewall, FeatureTags,
	FeatureUserData, FeatureScale, FeatureMachineType, FeatureArch, FeatureRootDisk, FeatureSpot, FeatureDiskType,
	FeatureDiskEncrypted, FeatureDiskKeep, FeatureDiskEC2, FeatureEC2, FeatureEKS, FeatureDECORT, FeatureAPIAddress, FeatureServiceAddresses,
	FeatureMounts,
}

func (l *loader) chooseProvider(providers []Rules) {
	at := l.root.at("provider")
	names := make([]string, len(providers))
	for i, rules := range providers {
		names[i] = rules.Name
	}
	if !at.ok() {
		return
	}
	keys := at.each()
	if len(keys) == 0 {
		at.fail("provider needs one key: %s", oneOf(names))
		return
	}
	if len(keys) > 1 {
		keys[1].failKey("provider takes exactly one key, and already has %s", quoted(keys[0].name))
		return
	}
	if i := slices.IndexFunc(names, func(name string) bool { return at.entry(name) != nil }); i >= 0 {
		l.rules, l.ProviderName, l.Managed = &providers[i], names[i], providers[i].Managed
	} else if !at.report.unknown[at.entry(keys[0].name)] {
		keys[0].failKey("this build has no %s provider: use %s", keys[0].name, oneOf(names))
	}
	if l.Provider.Local != nil && l.Provider.Local.Egress == nil {
		l.Provider.Local.Egress = new(true)
	}
}

func (l *loader) honours(feature Feature) bool {
	return l.rules != nil && slices.Contains(l.rules.Honours, feature)
}

// levels returns every place that can hold settings of nodes: the file itself, defaults, each pool and each node.
func (l *loader) levels() []location {
	levels := []location{l.root, l.root.at("defaults")}
	for _, pool := range l.root.at("pools").each() {
		levels = append(append(levels, pool), pool.at("nodes").each()...)
	}
	return levels
}

// find returns the locations that a path such as disks.*.size names.
func (s location) find(path string) []location {
	key, rest, deeper := strings.Cut(path, ".")
	next := []location{s.at(key)}
	if key == "*" {
		next = s.each()
	} else if !next[0].ok() || s.report.unknown[s.value.Entry(key)] {
		return nil
	}
	if !deeper {
		return next
	}
	var all []location
	for _, n := range next {
		all = append(all, n.find(rest)...)
	}
	return all
}

func (l *loader) forbidFeatures() {
	if l.rules == nil {
		return
	}
	levels := l.levels()
	for _, feature := range features {
		if l.honours(feature) {
			continue
		}
		advice := "remove it"
		if feature == FeatureCount {
			advice = "name the pool's machines under nodes"
		}
		for _, level := range levels {
			for _, at := range level.find(string(feature)) {
				at.forbid("the %s provider cannot honour %s: %s", l.ProviderName, feature, advice)
			}
		}
	}
}

func (l *loader) askProvider() {
	if l.rules == nil {
		return
	}
	var problems []Problem
	for _, ask := range []func(*Cluster) []Problem{l.rules.Complete, l.rules.Check} {
		if ask != nil {
			problems = append(problems, ask(l.Cluster)...)
		}
	}
	raisedBy := map[locationID]string{}
	for _, problem := range problems {
		at := l.root.at(problem.Path...)
		if from, ok := l.origins[problem.Node]; ok {
			at = from.locate(problem.Path...)
		} else if pool := l.root.at("pools", problem.Pool); problem.Pool != "" {
			at = origin{node: pool, pool: pool, root: l.root}.locate(problem.Path...)
		}
		// A place that is known to be wrong gets no more messages, even if they are worded anew for each node.
		if node, ok := raisedBy[at.locationID()]; at.report.reported[at.locationID()] && (!ok || node != problem.Node+problem.Pool) {
			continue
		}
		raisedBy[at.locationID()] = problem.Node + problem.Pool
		at.add(at.position(), problem.Message, func() string { return problem.Message })
	}
}
