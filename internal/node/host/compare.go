package host

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
)

// compare says what a part needs. unitsOnly means that enabling and starting its units is enough.
func (f *Facts) compare(p Part, want agent.Record, key string) (diff engine.Diff, unitsOnly bool) {
	have := p.acceptShellRecord(f.record(key), want)
	diff = engine.Diff{Action: engine.Update, Fields: changedFields(have.Fields, want.Fields), Disruption: p.Disruption}
	switch {
	case !f.recorded(key):
		diff.Action, diff.Reason, diff.Disruption = engine.Create, "it is not set up yet", ""
	case have.Digest == "":
		diff.Reason = "the last apply did not finish it"
	case p.Pending:
		diff.Reason = "it depends on values known after apply"
	case have.Digest != want.Digest:
		diff.Reason = cmp.Or(phrase(changes(have, want)), "its settings changed")
	default:
		drift := f.fileDrift(want.Files)
		for _, name := range f.missing(p.Packages) {
			drift = append(drift, "the package "+name+" is missing")
		}
		unitsOnly = len(drift) == 0 && have.Failure == ""
		drift = append(drift, f.unitDrift(p)...)
		if have.Failure != "" {
			drift = append(drift, printable(have.Failure))
		}
		if len(drift) == 0 {
			return engine.Diff{}, false
		}
		diff.Reason = phrase(drift)
		if unitsOnly {
			diff.Disruption = ""
		}
	}
	return diff, unitsOnly
}

// changedFields takes a missing value for an empty one.
func changedFields(from, to map[string]string) []engine.Field {
	return engine.Differing(engine.DifferMaps("", from, to)...)
}

// changes names what differs between two records and does not show in their fields.
func changes(have, want agent.Record) []string {
	var causes []string
	for _, file := range want.Files {
		if !slices.Contains(have.Files, file) {
			causes = append(causes, printable(file.Path)+" is to be written")
		}
	}
	for _, path := range without(have.Paths(), want.Paths()) {
		causes = append(causes, printable(path)+" is no longer wanted")
	}
	if have.Script != want.Script && maps.Equal(have.Fields, want.Fields) {
		causes = append(causes, "its script changed")
	}
	return causes
}

func (f *Facts) fileDrift(files []agent.FileRecord) []string {
	var drift []string
	for _, want := range files {
		name := printable(want.Path)
		state, exists := f.files[want.Path]
		if !exists {
			drift = append(drift, name+" is missing")
			continue
		}
		user, group, _ := strings.Cut(want.Owner, ":")
		switch have := state.Value(); {
		case have.Link != want.Link || have.SHA256 != want.SHA256:
			drift = append(drift, name+" was changed on the host")
		case want.Link != "":
		case have.Mode != want.Mode:
			drift = append(drift, name+" has mode "+have.Mode+", not "+want.Mode)
		case !slices.Contains(have.User[:], user) || group != "" && !slices.Contains(have.Group[:], group):
			drift = append(drift, name+" belongs to "+have.User[0]+":"+have.Group[0]+", not "+want.Owner)
		}
	}
	return drift
}

func (f *Facts) unitDrift(p Part) []string {
	var drift []string
	for _, unit := range slices.Concat(p.Units, p.Enable) {
		if slices.Contains(p.Units, unit) && !f.units[unit].Active {
			drift = append(drift, unit+" is not active")
		}
		if !f.units[unit].Enabled {
			drift = append(drift, unit+" is not enabled")
		}
	}
	return drift
}

func (f *Facts) missing(packages []string) []string {
	return slices.DeleteFunc(slices.Clone(packages), func(name string) bool { return f.packages.has(name) })
}

// phrase joins the first few causes.
func phrase(causes []string) string {
	const most = 3
	if len(causes) > most {
		return strings.Join(causes[:most], ", ") + " and " + strconv.Itoa(len(causes)-most) + " more"
	}
	return strings.Join(causes, ", ")
}

// printable keeps a line break or an escape sequence out of a plan.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(others, s) })
}
